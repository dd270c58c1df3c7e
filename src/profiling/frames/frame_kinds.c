#include "src/profiling/frames/frame_kinds.h"

#include <stdio.h>

#include "src/profiling/runtimes/runtimes.h"

static bool is_c_library(const char *module) {
  return names_match(module, PATTERNS("^libc.so", "^libc-2.", "^libpthread", "^ld-musl"));
}

static size_t length_without_suffix(const char *name) {
  static const char *const suffixes[] = {".cold",       ".part.",     ".isra.",
                                         ".constprop.", ".lto_priv.", ".llvm."};
  const char *clone = strstr(name, " [clone .");
  if (clone) return clone - name;
  for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
      if (!text_starts_with(dot, suffixes[i])) continue;
      char next = dot[strlen(suffixes[i])];
      if (dot > name && (i ? next >= '0' && next <= '9' : !next || next == '.')) return dot - name;
    }
  }
  return strlen(name);
}

EMBED_FILE(libc_names, "gen/libc_names")

static bool is_public(const char *name) {
  char line[64];
  size_t length = snprintf(line, sizeof line, "\n%s\n", name);
  return length < sizeof line && memmem(libc_names, libc_names_end - libc_names, line, length);
}

// The C library that we were built with tells which names are public. A function that it picks by
// the CPU has the kind of CPU after its name.
static const char *public_name(char *name) {
  static const char *const cpus[] = {"_avx",  "_evex",    "_sse", "_ssse",
                                     "_erms", "_generic", "_sve", "_asimd"};
  const char *whole = name;
  if (text_starts_with(name, "__GI_")) name += strlen("__GI_");
  name += text_starts_with(name, "__libc_") ? strlen("__libc_") : strspn(name, "_");
  for (size_t i = 0; i < COUNT_OF(cpus); i++)
    name[(strstr(name, cpus[i]) ?: strchr(name, '\0')) - name] = '\0';
  return name != whole && is_public(name) ? name : NULL;
}

const char *frame_plain_name(const char *name, const char *module, struct buffer *scratch) {
  int length = (int)length_without_suffix(name);
  bool may_be_alias =
      text_starts_with(name, "__") && (is_c_library(module) || text_starts_with(name, "__libc_"));
  const char *alias = may_be_alias && *buffer_format(scratch, "%.*s", length, name)
                          ? public_name((char *)scratch->data)
                          : NULL;
  return alias ?: name[length] ? buffer_format(scratch, "%.*s", length, name) : name;
}

// A C library that is linked statically has no lines, or those of a build in a relative folder.
static bool may_be_linked_in(const struct named_frame *frame) {
  return !frame->is_language && (*frame->file != '/' || strstr(frame->file, "/glibc") ||
                                 strstr(frame->file, "/musl") || strstr(frame->file, "/libstdc++"));
}

bool frame_is_in_c_library(const struct named_frame *frame) {
  return (!frame->is_language && is_c_library(frame->module)) ||
         (text_starts_with(frame->function, "pthread_") && may_be_linked_in(frame));
}

bool frame_is_start_up(const struct named_frame *frame) {
  if (frame->is_language) return RUNTIMES_MATCH(frame->file, start_up_files);
  return names_match(
             frame->function,
             PATTERNS("^_start$", "^__libc_start_main$", "^__libc_start_call_main$",
                      "^__libc_start_main_impl$", "^clone$", "^clone3$", "^__clone$", "^__clone3$",
                      "^start_thread$", "^thread_start$", "^execute_native_thread_routine$")) &&
         (may_be_linked_in(frame) || frame_is_in_c_library(frame) || *frame->function == '_');
}
