#include "src/profiling/runtimes/hotspot/class_names.h"

#define DIGITS "0123456789"

// Returns whether the name has the text. What follows it goes, as far as it is of these characters,
// or else to the end.
static bool cut_after(struct buffer *name, const char *text, const char *characters) {
  uint8_t *found = memmem(name->data, name->size, text, strlen(text));
  if (!found) return false;
  uint8_t *kept = found + strlen(text), *rest = kept, *end = name->data + name->size;
  while (rest < end && (!characters || strchr(characters, *rest))) rest++;
  memmove(kept, rest, end - rest);
  name->size -= rest - kept;
  return true;
}

void class_names_make_stable(struct buffer *name) {
  // A hidden class has its address.
  if (cut_after(name, "+0x", NULL)) name->size -= strlen("+0x");
  // These are counted in the order in which they are made.
  cut_after(name, "$$Lambda", "$" DIGITS);
  if (cut_after(name, "/$Proxy", DIGITS)) cut_after(name, "jdk/proxy", DIGITS);
  if (name->size && *name->data == '$') cut_after(name, "$Proxy", DIGITS);
  if (cut_after(name, "internal/reflect/Generated", "")) cut_after(name, "Accessor", DIGITS);
  // Libraries end theirs in a hash or a random word.
  static const char *const endings[] = {"CGLIB$$", "$ByteBuddy$", "$HibernateProxy$",
                                        "$MockitoMock$", "ByGuice$$"};
  for (size_t i = 0; i < COUNT_OF(endings); i++) cut_after(name, endings[i], NULL);
}
