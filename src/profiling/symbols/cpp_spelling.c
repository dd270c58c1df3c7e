#include "src/profiling/symbols/cpp_spelling.h"

#include <ctype.h>

#include "src/base/text.h"

// A longer spelling comes before any that it begins with.
static const struct spelling {
  const char *dwarf;
  const char *demangled;
} spellings[] = {
    {"long long unsigned int", "unsigned long long"},
    {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},
    {"long int", "long"},
    {"short unsigned int", "unsigned short"},
    {"short int", "short"},
    {"__int128 unsigned", "unsigned __int128"},
    {"std::nullptr_t", "decltype(nullptr)"},
    {"new []", "new[]"},
    {"delete []", "delete[]"},
};

static bool is_in_word(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

static const struct spelling *spelling_at(const char *text) {
  for (const struct spelling *it = spellings; it < spellings + COUNT_OF(spellings); it++) {
    if (text_starts_with(text, it->dwarf) && !is_in_word(text[strlen(it->dwarf)])) return it;
  }
  return NULL;
}

static bool ends_type_name(const char *text) {
  return strchr("*&,>)", *text) || (*text == ' ' && strchr("[(>", text[1]));
}

void cpp_spelling_append(struct buffer *out, const char *name, size_t length) {
  // A bit for each level of brackets, the innermost lowest: whether a `const` waits for the end of
  // its type.
  uint64_t owes_const = 0;
  for (const char *at = name, *end = name + length; at < end;) {
    bool starts_word = at == name || !is_in_word(at[-1]);
    bool starts_type = at > name && (strchr("<(", at[-1]) || (at > name + 1 && at[-2] == ','));
    const struct spelling *spelling = starts_word ? spelling_at(at) : NULL;
    if (starts_type && text_starts_with(at, "const ")) {
      owes_const |= 1;
      at += strlen("const ");
    } else if (spelling) {
      buffer_append(out, spelling->demangled, strlen(spelling->demangled));
      at += strlen(spelling->dwarf);
    } else if ((owes_const & 1) && ends_type_name(at)) {
      buffer_append(out, " const", strlen(" const"));
      owes_const &= ~UINT64_C(1);
      at += text_starts_with(at, " >");
    } else {
      if (*at == '<' || *at == '(') owes_const <<= 1;
      if (*at == '>' || *at == ')') owes_const >>= 1;
      buffer_append(out, at++, 1);
    }
  }
}

size_t cpp_spelling_base_length(const char *name) {
  size_t length = 0;
  if (text_starts_with(name, "operator") && !is_in_word(name[strlen("operator")])) {
    length = strlen("operator");
    if (name[length] == ' ') return strlen(name);  // A conversion's brackets are its type's.
    length += strspn(name + length, "<=>") * (name[length] == '<');
  }
  length += strcspn(name + length, "<");
  if (length <= (*name == '~')) return strlen(name);  // gcc's <lambda> and ~<lambda>.
  return length - (name[length] && name[length - 1] == ' ');
}

size_t cpp_spelling_count_arguments(const char *arguments) {
  arguments += *arguments == ' ';
  if (*arguments != '<' || arguments[1] == '>') return 0;
  size_t count = 1;
  for (int depth = 0; *arguments; arguments++) {
    depth += (*arguments == '<' || *arguments == '(') - (*arguments == '>' || *arguments == ')');
    count += *arguments == ',' && depth == 1;
  }
  return count;
}

// Takes the length of a text that ends in a closing bracket, and returns that before its partner.
static size_t cut_brackets(const char *text, size_t length, char opening) {
  char closing = text[length - 1];
  for (int depth = 0; length--;) {
    depth += (text[length] == closing) - (text[length] == opening);
    if (!depth) return length;
  }
  return 0;
}

size_t cpp_spelling_callable_length(const char *function) {
  static const char call[] = "::operator()";
  const char *last = strrchr(function, ')');
  size_t length = last ? cut_brackets(function, last + 1 - function, '(') : 0;
  if (length && function[length - 1] == '>') length = cut_brackets(function, length, '<');
  if (length < strlen(call) || !text_starts_with(function + length - strlen(call), call)) return 0;
  return length - strlen(call);
}
