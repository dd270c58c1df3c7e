#include "src/report/model/command_line.h"

#include <fnmatch.h>

#include "src/base/vector.h"

enum { MAX_BYTES = 50, MAX_FLAG_BYTES = 32 };

const char *command_line_program(const char *text) {
  const char *slash = memchr(text, '/', strcspn(text, " :"));
  // The kernel's threads have names such as ksoftirqd/0, irq/24-nvme and kworker/u4:1.
  if (!slash || !fnmatch("+([a-z_0-9])/@(+([0-9])?([-:]*)|u+([0-9]):*|R-*)", text, FNM_EXTMATCH))
    return text;
  // A folder's name may have a space, and a title may go on with flags and other paths.
  for (const char *at = slash; *at && !(*at == ' ' && strchr("-/", at[1])); at++)
    if (*at == '/') slash = at;
  return slash + 1;
}

struct word {
  const char *text;
  size_t length;
};

// A word, or a flag with what may be its value.
struct argument {
  struct word flag, value;
  bool is_kept;
};

typedef VECTOR(struct argument) argument_list;

static struct word take_word(const char **rest) {
  struct word word = {*rest, strcspn(*rest, " ")};
  *rest += word.length + strspn(*rest + word.length, " ");
  return word;
}

static struct word without_folders(struct word word) {
  const char *slash = memrchr(word.text, '/', word.length - 1);
  return slash ? (struct word){slash + 1, word.text + word.length - slash - 1} : word;
}

static struct argument take_argument(const char **rest) {
  struct word word = take_word(rest);
  if (*word.text != '-') return (struct argument){.value = without_folders(word)};
  bool may_have_value = **rest && **rest != '-' && word.length <= MAX_FLAG_BYTES &&
                        strcspn(word.text, "=/ ") == word.length;
  return (struct argument){
      word, .value = may_have_value ? without_folders(take_word(rest)) : (struct word){0}};
}

static size_t length_of(const struct argument *argument) {
  return argument->flag.length + (argument->flag.length > 0) + argument->value.length +
         (argument->value.length > 0);
}

static bool names_file(const struct argument *argument) {
  return argument->value.length > 1 &&
         memchr(argument->value.text + 1, '.', argument->value.length - 1);
}

static bool is_kept_already(const argument_list *arguments, struct word value) {
  VECTOR_EACH (other, arguments)
    if (other->is_kept && other->value.length == value.length &&
        !memcmp(other->value.text, value.text, value.length))
      return true;
  return false;
}

// Files come first, then other words and values, and last the flags that stand alone.
static void choose(argument_list *arguments) {
  size_t used = 0;
  for (int round = 0; round < 3; round++) {
    VECTOR_EACH (argument, arguments) {
      bool is_file = names_file(argument);
      int rank = is_file ? 0 : argument->value.length ? 1 : 2;
      if (round != rank || (used && used + length_of(argument) > MAX_BYTES) ||
          (is_file && is_kept_already(arguments, argument->value)))
        continue;
      argument->is_kept = true;
      used += length_of(argument);
    }
  }
}

static void append_word(struct buffer *label, struct word word) {
  if (word.length && buffer_append(label, " ", 1)) buffer_append(label, word.text, word.length);
}

void command_line_append_arguments(struct buffer *label, const char *text) {
  static const char ellipsis[] = "…";
  if (strlen(text) < MAX_BYTES) return append_word(label, (struct word){text, strlen(text)});
  AUTO_VECTOR argument_list arguments = {0};
  for (text += strspn(text, " "); *text;)
    label->failed |= !VECTOR_PUSH(&arguments, take_argument(&text));
  choose(&arguments);
  VECTOR_EACH (argument, &arguments) {
    if (argument->is_kept) {
      append_word(label, argument->flag);
      append_word(label, argument->value);
    } else if (argument == arguments.items || argument[-1].is_kept) {
      append_word(label, (struct word){ellipsis, strlen(ellipsis)});
    }
  }
}
