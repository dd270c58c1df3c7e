#include "src/profiling/frames/frame_owner.h"

#include <fnmatch.h>

#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/runtimes/runtimes.h"

static bool matches(const char *glob, const char *text) {
  return !fnmatch(glob, text, FNM_EXTMATCH);
}

// `core::` is Rust's library, and in C++ anybody's namespace. With no file, a C++ symbol shows by
// its parameters, which a Rust one lacks.
static bool is_rust(const struct named_frame *frame) {
  if (*frame->file) return names_match(frame->file, PATTERNS(".rs$"));
  const char *end = strrchr(frame->function, ')');
  bool has_parameters =
      end && (!end[1] || names_match(end + 1, PATTERNS("^ const", "^ volatile", "^ &", "^ [")));
  return strstr(frame->function, "::") && !has_parameters;
}

static enum frame_owner owner_in_rust(const struct named_frame *frame) {
  const char *name = frame->function + (*frame->function == '<');
  if (!*frame->file)
    return names_match(name, PATTERNS("^std::", "^core::", "^alloc::", "^hashbrown::")) ||
                   (name != frame->function && !matches("+([a-z_0-9])::*", name) &&
                    names_match(name, PATTERNS(" as std::", " as core::", " as alloc::")))
               ? OWNER_SYSTEM
               : OWNER_USER;
  if (names_match(frame->file, PATTERNS("/rustc/", "/rust/deps/", "/rustlib/", "/usr/src/rustc-",
                                        "/library/core/", "/library/alloc/", "/library/std/")))
    return OWNER_SYSTEM;
  return names_match(frame->file,
                     PATTERNS("/.cargo/", "/cargo/registry/", "/cargo/git/", "/vendor/"))
             ? OWNER_LIBRARY
             : OWNER_USER;
}

// C, C++ and whatever else is compiled.
static enum frame_owner owner_in_c(const struct named_frame *frame) {
  const char *name = frame->function, *file = frame->file;
  AUTO_BUFFER struct buffer base = {0};
  // A template's name starts with its return type.
  if (!*file && strchr(name, '<')) name = short_name(name, NAME_BASE, &base);
  // Fortran, Cython and GCC give such names to the user's functions too.
  bool is_reserved = text_starts_with(name, "__") && *file != '/' &&
                     !names_match(name, PATTERNS("_MOD_", "__pyx_", "__static_initialization"));
  if (is_reserved || names_match(name, PATTERNS("^std::", "^operator new", "^operator delete")) ||
      names_match(file, PATTERNS("/include/c++/", "-linux-gnu/c++/", "/lib/gcc/", "/lib/clang/",
                                 "/libgcc/", "/libstdc++-v3/", "/sysdeps/")))
    return OWNER_SYSTEM;
  return names_match(
             file, PATTERNS("/usr/include/", "/usr/local/include/", "/.conan", "/vcpkg", "/_deps/",
                            "/third_party/", "/third-party/", "/vendor/", "/subprojects/"))
             ? OWNER_LIBRARY
             : OWNER_USER;
}

bool frame_is_in_system_module(const struct named_frame *frame) {
  return !strcmp(frame->path, "/kernel") || RUNTIMES_MATCH(frame->path, own_modules) ||
         names_match(frame->module,
                     PATTERNS("^ld-linux", "^libm.so", "^libstdc++", "^libc++", "^libgcc_s",
                              "^libgomp", "^libgfortran", "^[tperf]", "^[vdso]", "^libstd-"));
}

static bool is_in_installed_module(const struct named_frame *frame) {
  if (!strstr(frame->module, ".so") && !RUNTIMES_MATCH(frame->module, module_names)) return false;
  RUNTIMES_EACH (runtime)
    if (runtime->names->bundled_glob && matches(runtime->names->bundled_glob, frame->path))
      return true;
  return names_match(frame->path,
                     PATTERNS("^/lib", "^/usr/lib", "^/usr/local/lib", "^/nix/store/")) ||
         RUNTIMES_MATCH(frame->path, package_folders) ||
         matches("*/@(*conda*|*mamba*|*forge*|envs/*)/lib/*", frame->path);
}

const struct runtime_names *frame_language_of(const struct named_frame *frame) {
  RUNTIMES_EACH (runtime)
    if (runtime->names->has_frame && runtime->names->has_frame(frame)) return runtime->names;
  return NULL;
}

enum frame_owner frame_owner_of_module(const struct named_frame *frame) {
  return frame_is_in_system_module(frame) ? OWNER_SYSTEM
         : is_in_installed_module(frame)  ? OWNER_LIBRARY
                                          : OWNER_USER;
}

enum frame_owner frame_owner_in_module(const struct named_frame *frame,
                                       enum frame_owner module_owner) {
  if (!frame->is_language &&
      (frame->is_runtime || module_owner == OWNER_SYSTEM || frame_is_in_c_library(frame) ||
       frame_is_start_up(frame) || strstr(frame->function, "@plt")))
    return OWNER_SYSTEM;
  const struct runtime_names *language = frame_language_of(frame);
  if (frame->is_language) {
    if (language) return language->owner_of(frame);
    if (RUNTIMES_MATCH(frame->file, package_folders)) return OWNER_LIBRARY;
    return RUNTIMES_MATCH(frame->file, standard_files) ? OWNER_SYSTEM : OWNER_USER;
  }
  enum frame_owner owner = language         ? language->owner_of(frame)
                           : is_rust(frame) ? owner_in_rust(frame)
                                            : owner_in_c(frame);
  return MIN(owner, module_owner);
}

enum frame_owner frame_owner_of(const struct named_frame *frame) {
  return frame_owner_in_module(frame, frame_owner_of_module(frame));
}
