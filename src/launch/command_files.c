#include "src/launch/command_files.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/words.h"

enum {
  MAX_FILES = 64,                // The limit also ends a circle of scripts.
  MAX_WORDS = 64,                // Of a command in a text. Its programs are among the first.
  INTERPRETER_LINE_BYTES = 256,  // What the kernel reads of a script.
};

// A launcher runs the first of its operands that is a program. Names and options are globs.
static const struct launcher {
  const char *name;
  const char *options_with_name;  // Their value is the next word, and could pass for a program.
} launchers[] = {
    {"env", "@(-u|--unset|-a|--argv0|-C|--chdir)"},
    {"time", "@(-o|--output|-f|--format)"},
    {"@(timeout|nice|ionice|chrt|taskset|numactl|prlimit|stdbuf|nohup|setsid)", ""},
};

#define SHELLS "@(sh|ash|dash|bash|ksh|zsh)"
#define WORDS_BEFORE_PROGRAM "@(exec|command|time|if|then|elif|else|while|until|do|{|[!]|[!/]*=*)"

struct search {
  struct buffer *paths;
  size_t file_count;
};

// What a launcher may change for its command.
struct place {
  const char *folder;  // The working one. Null for ours.
  const char *search_path;
};

static bool matches(const char *glob, const char *word) {
  return !fnmatch(glob, word, FNM_EXTMATCH);
}

static const char *path_from(struct place place, const char *path, struct buffer *text) {
  return *path == '/' ? buffer_format(text, "%s", path)
                      : buffer_format(text, "%s/%s", place.folder ?: ".", path);
}

// `room` holds the new folder's path, and may hold the old one's.
static void enter_folder(struct place *place, const char *path, struct buffer *room) {
  AUTO_BUFFER struct buffer old UNUSED = *room;
  *room = (struct buffer){0};
  place->folder = path_from(*place, path, room);
}

// As execvp does.
static bool find_program(struct place place, const char *name, struct buffer *path) {
  AUTO_FREE char *folders = strdup(strchr(name, '/') ? "" : place.search_path ?: "/bin:/usr/bin");
  AUTO_BUFFER struct buffer joined = {0};
  for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
    const char *text =
        path_from(place, buffer_format(&joined, "%s%s%s", folder, *folder ? "/" : "", name), path);
    struct stat status;
    if (!access(text, X_OK) && !stat(text, &status) && S_ISREG(status.st_mode)) return true;
  }
  return false;
}

// NOLINTBEGIN(misc-no-recursion): MAX_FILES bounds the depth.
static bool follow(struct search *search, struct place place, char *const *words);

// Copies the words of one command into `room`, and returns what follows it. Null if a quote is left
// open.
static const char *split(const char *text, const char *separators, char *room, char **words) {
  size_t count = 0;
  while (text && *(text += strspn(text, " \t")) && !strchr(separators, *text)) {
    text = words_copy(text, separators, room);
    if (count == MAX_WORDS) continue;
    words[count++] = room;
    room += strlen(room) + 1;
  }
  words[count] = NULL;
  return text;
}

static void follow_shell_text(struct search *search, struct place place, const char *text) {
  AUTO_FREE char *room = malloc(strlen(text) + 1);
  AUTO_BUFFER struct buffer folder = {0};
  for (char *words[MAX_WORDS + 1], **first;
       room && (text = split(text, " \t\n;&|()`", room, words)); text++) {
    for (first = words; *first && matches(WORDS_BEFORE_PROGRAM, *first);) first++;
    if (*first && !strcmp(*first, "cd") && first[1]) enter_folder(&place, first[1], &folder);
    follow(search, place, first);
    if (!*text) return;
  }
}

// `words` come after the launcher's own name. Only env has the options that this acts on.
static void follow_launcher(struct search *search, struct place place,
                            const struct launcher *launcher, char *const *words) {
  AUTO_BUFFER struct buffer folder = {0};
  for (bool is_env = launcher == launchers; *words; words++) {
    if (is_env && matches("-S?*", *words)) return follow_shell_text(search, place, *words + 2);
    if (is_env && words[1] && matches("@(-S|--split-string)", *words))
      return follow_shell_text(search, place, words[1]);
    if (is_env && words[1] && matches("@(-C|--chdir)", *words))
      enter_folder(&place, words[1], &folder);
    if (is_env && matches("@(-|-i|--ignore-environment)", *words)) place.search_path = NULL;
    if (is_env && text_starts_with(*words, "PATH=")) place.search_path = *words + strlen("PATH=");
    if (words[1] && matches(launcher->options_with_name, *words)) {
      words++;
    } else if (**words != '-' && follow(search, place, words)) {
      return;
    }
  }
}

// The kernel gives an interpreter the rest of the line as one argument.
static bool follow_interpreter(struct search *search, struct place place, const char *path) {
  AUTO_BUFFER struct buffer start = {0};
  if (!file_read(&start, INTERPRETER_LINE_BYTES, "%s", path) ||
      !text_starts_with((char *)start.data, "#!"))
    return false;
  char *line = (char *)start.data + 2;
  size_t length = strcspn(line, "\n");
  while (length && strchr(" \t", line[length - 1])) length--;
  line[length] = '\0';
  line += strspn(line, " \t");
  char *interpreter = strsep(&line, " \t");
  follow(search, place, (char *[]){interpreter, line ? line + strspn(line, " \t") : NULL, NULL});
  return true;
}

// False if the first word names no program.
static bool follow(struct search *search, struct place place, char *const *words) {
  AUTO_BUFFER struct buffer path = {0};
  if (!*words || search->file_count == MAX_FILES || !find_program(place, *words, &path))
    return false;
  search->file_count++;
  if (follow_interpreter(search, place, (char *)path.data)) return true;
  buffer_append_string(search->paths, (char *)path.data);
  // A file such as BusyBox holds many launchers, and acts as the one by whose name it is started.
  const char *name = text_last_path_part(*words);
  for (size_t i = 0; i < COUNT_OF(launchers); i++)
    if (matches(launchers[i].name, name)) follow_launcher(search, place, &launchers[i], words + 1);
  for (bool has_text = false; matches(SHELLS, name) && *++words;) {
    has_text |= matches("-*([a-z])c*([a-z])", *words);
    if (matches("[-+]*([a-z])o", *words) && words[1]) {
      words++;
    } else if (**words != '-') {
      if (has_text) follow_shell_text(search, place, *words);
      break;
    }
  }
  return true;
}
// NOLINTEND(misc-no-recursion)

void command_files_find(char *const *command, struct buffer *paths) {
  follow(&(struct search){.paths = paths}, (struct place){.search_path = getenv("PATH")}, command);
}
