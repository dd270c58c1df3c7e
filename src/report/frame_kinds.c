#include "src/report/frame_kinds.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <gnu/lib-names.h>

#include "src/base/text.h"

static bool matches(const char *glob, const char *text) {
  return !fnmatch(glob, text, FNM_EXTMATCH);
}

static bool starts_with_any(const char *text, const char *const *starts) {
  while (*starts && !text_starts_with(text, *starts)) starts++;
  return *starts;
}

static bool is_c_library(const char *module) {
  return starts_with_any(module,
                         (const char *[]){"libc.so", "libc-2.", "libpthread", "ld-musl", NULL});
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

// Our own C library knows which names are public. A function that it picks by the CPU has the kind
// of CPU after its name.
static const char *public_name(char *name) {
  static const char *const cpus[] = {"_avx",  "_evex",    "_sse", "_ssse",
                                     "_erms", "_generic", "_sve", "_asimd"};
  static void *library;
  library = library ?: dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  const char *whole = name;
  if (text_starts_with(name, "__GI_")) name += strlen("__GI_");
  name += text_starts_with(name, "__libc_") ? strlen("__libc_") : strspn(name, "_");
  for (size_t i = 0; i < COUNT_OF(cpus); i++)
    name[(strstr(name, cpus[i]) ?: strchr(name, '\0')) - name] = '\0';
  return name != whole && dlsym(library, name) ? name : NULL;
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

bool frame_is_in_c_library(const struct view_frame *frame) {
  return is_c_library(frame->module) || text_starts_with(frame->function, "pthread_");
}

bool frame_name_is_start_up(const char *name) {
  return matches(
      "@(_start|__libc_start_@(main|call_main|main_impl)|?(__)clone?(3)|start_thread|thread_start|"
      "execute_native_thread_routine)",
      name);
}

// Such a file is seldom in a system's folder, and Node's holds its libraries too.
static bool is_part_of_runtime(const char *module) {
  return !strcmp(module, "node") ||
         starts_with_any(module, (const char *[]){"libnode.so", "libjvm.so", "libjli.so",
                                                  "libjava.so", "libnio.so", NULL});
}

// A template's name starts with its return type, so the file says more.
enum frame_owner frame_owner_of(const struct view_frame *frame) {
  static const char *const modules[] = {"ld-linux", "libm.so", "libstdc++", "libc++", "libgcc_s",
                                        "[tperf]",  "[vdso]",  "libstd-",   NULL};
  static const char *const names[] = {
      "std::",    "core::",      "alloc::", "<std::",       "<core::",
      "<alloc::", "hashbrown::", "__",      "operator new", "operator delete",
      "java.",    "javax.",      "jdk.",    "sun.",         "runtime.",
      NULL};
  static const char *const files[] = {"/rustc/", "node:", "<frozen ", NULL};
  bool is_package = strstr(frame->file, "-packages/") || strstr(frame->file, "/node_modules/") ||
                    strstr(frame->file, "/.cargo/");
  // Python's own __init__ and its like start as the C library's inner names do.
  bool is_python = strstr(frame->file, ".py");
  if (frame_is_in_c_library(frame) || !strcmp(frame->path, "/kernel") ||
      starts_with_any(frame->module, modules) || is_part_of_runtime(frame->module) ||
      (!is_python && starts_with_any(frame->function, names)) ||
      starts_with_any(frame->file, files) || strstr(frame->file, "/include/c++/") ||
      strstr(frame->file, "-linux-gnu/c++/") ||
      (strstr(frame->file, "/lib/python3") && !is_package) ||
      frame_name_is_start_up(frame->function) || strstr(frame->function, "@plt"))
    return OWNER_SYSTEM;
  return is_package || text_starts_with(frame->file, "/usr/include/") ||
                 matches("?(/usr)/lib*/*.so*", frame->path)
             ? OWNER_LIBRARY
             : OWNER_USER;
}
