#include "src/profiling/common/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

// A short mangled name can stand for one of any length.
enum { MAX_DEMANGLED_BYTES = 4096 };

struct sink {
  struct buffer *text;
  jmp_buf when_full;
};

// The callback interfaces keep their state on the stack, so leaving them by a jump is safe.
static void append(const char *part, size_t size, void *context) {
  struct sink *sink = context;
  buffer_append(sink->text, part, MIN(size, MAX_DEMANGLED_BYTES - sink->text->size));
  if (sink->text->size == MAX_DEMANGLED_BYTES || sink->text->failed) longjmp(sink->when_full, 1);
}

static bool try_languages(const char *name, struct sink *sink) {
  if (setjmp(sink->when_full)) return buffer_append(sink->text, "...", 3);
  // Rust's older scheme is also valid as C++, so Rust goes first.
  buffer_clear(sink->text);
  if (rust_demangle_callback(name, 0, append, sink)) return true;
  buffer_clear(sink->text);
  return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, append, sink);
}

const char *demangle(const char *name, struct buffer *scratch) {
  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R')) return name;
  struct sink sink = {.text = scratch};
  bool is_readable = try_languages(name, &sink) && buffer_append(scratch, "", 1);
  return is_readable && !scratch->failed ? (const char *)scratch->data : name;
}
