#include "src/report/analysis/frame_owner.h"

#include <fnmatch.h>

#include "src/base/log.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/report/model/command_line.h"
#include "src/report/model/frame_kinds.h"
#include "src/report/model/short_name.h"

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

static bool is_in_system_module(const struct named_frame *frame) {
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

// The rules of the runtime that knows the frame by its names, or null.
static const struct runtime_names *language_of(const struct named_frame *frame) {
  RUNTIMES_EACH (runtime)
    if (runtime->names->has_frame && runtime->names->has_frame(frame)) return runtime->names;
  return NULL;
}

// What a module's path alone says of its native code.
static enum frame_owner owner_of_module(const struct named_frame *frame) {
  return is_in_system_module(frame)      ? OWNER_SYSTEM
         : is_in_installed_module(frame) ? OWNER_LIBRARY
                                         : OWNER_USER;
}

static enum frame_owner owner_in_module(const struct named_frame *frame,
                                        enum frame_owner module_owner) {
  if (!frame->is_language &&
      (frame->is_runtime || module_owner == OWNER_SYSTEM || frame_is_in_c_library(frame) ||
       frame_is_start_up(frame) || strstr(frame->function, "@plt")))
    return OWNER_SYSTEM;
  const struct runtime_names *language = language_of(frame);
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
  return owner_in_module(frame, owner_of_module(frame));
}

static bool add_vendor(struct frame_owners *owners, const struct runtime_names *language,
                       const char *function) {
  return language->owner_of(&(struct named_frame){function, .file = ""}) != OWNER_USER ||
         interner_keep(&owners->vendors, function, language->vendor_length(function));
}

bool frame_owners_init(struct frame_owners *owners, const struct profile *profile,
                       const struct view *view) {
  *owners = (struct frame_owners){.own_globs = view->own_globs};
  if (!profile->has_language_frames) return true;
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    if (!role_is_language(profile_location(profile, id)->role)) continue;
    struct named_frame frame = view_frame_at(profile, id, 0, &owners->scratch);
    const struct runtime_names *language = language_of(&frame);
    if (language && names_match(frame.function, language->main_functions) &&
        !add_vendor(owners, language, frame.function))
      return false;
  }
  // The main thread of a server may have no sample.
  VECTOR_EACH (task, &profile->tasks) {
    RUNTIMES_EACH (runtime) {
      if (task->process || !runtime->names->find_main) continue;
      const char *function =
          runtime->names->find_main(command_line_program(profile_text(profile, task->name)),
                                    profile_text(profile, task->command), &owners->scratch);
      if (function && !add_vendor(owners, runtime->names, function)) return false;
    }
  }
  return true;
}

void frame_owners_deinit(struct frame_owners *owners) {
  interner_deinit(&owners->vendors);
  hash_map_deinit(&owners->by_module);
  buffer_deinit(&owners->scratch);
}

// A glob may match any end of a path that starts after a slash, or name a folder.
static bool matches_path(const char *glob, const char *path) {
  for (const char *end = path; end && *end; end = strchr(end, '/') ? strchr(end, '/') + 1 : NULL)
    if (!fnmatch(glob, end, FNM_LEADING_DIR) ||
        (glob[strlen(glob) - 1] == '/' && text_starts_with(end, glob)))
      return true;
  return false;
}

bool frame_owners_claim_function(struct frame_owners *owners, const struct named_frame *frame) {
  for (const char *const *glob = owners->own_globs; glob && *glob; glob++)
    if (!fnmatch(*glob, frame->function, 0) ||
        !fnmatch(*glob, short_name(frame->function, NAME_BASE, &owners->scratch), 0))
      return true;
  return false;
}

// A module also holds the standard library's code that was inlined or linked into it.
static bool is_claimed(struct frame_owners *owners, const struct named_frame *frame,
                       enum frame_owner owner) {
  bool is_linked_in = owner == OWNER_SYSTEM && !is_in_system_module(frame) && !frame->is_runtime &&
                      !frame_is_in_c_library(frame);
  for (const char *const *glob = owners->own_globs; *glob; glob++)
    if (matches_path(*glob, frame->file) || (!is_linked_in && matches_path(*glob, frame->path)))
      return true;
  return frame_owners_claim_function(owners, frame);
}

static bool is_of_other_vendor(const struct frame_owners *owners, const struct named_frame *frame) {
  const struct runtime_names *language = owners->vendors.count ? language_of(frame) : NULL;
  size_t length =
      language && language->vendor_length ? language->vendor_length(frame->function) : 0;
  return length && !interner_find(&owners->vendors, frame->function, length);
}

enum frame_owner frame_owners_judge(struct frame_owners *owners, const struct named_frame *frame) {
  uint32_t known = hash_map_get_id(&owners->by_module, (uintptr_t)frame->path);
  enum frame_owner module_owner = known ? known - 1 : owner_of_module(frame);
  if (!known) hash_map_put_id(&owners->by_module, (uintptr_t)frame->path, module_owner + 1);
  enum frame_owner owner = owner_in_module(frame, module_owner);
  if (owners->own_globs)
    return is_claimed(owners, frame, owner) ? OWNER_USER : MIN(owner, OWNER_LIBRARY);
  return owner == OWNER_USER && is_of_other_vendor(owners, frame) ? OWNER_LIBRARY : owner;
}

static bool claims_any(struct frame_owners *owners, const struct profile *profile) {
  AUTO_BUFFER struct buffer scratch = {0};
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    for (size_t i = view_frame_count(&(struct view){0}, profile, id); i--;) {
      struct named_frame frame = view_frame_at(profile, id, i, &scratch);
      if (is_claimed(owners, &frame, frame_owner_of(&frame))) return true;
    }
  }
  return false;
}

void frame_owners_warn_of_unused_globs(const struct view *view, const struct profile *profile) {
  for (const char *const *glob = view->own_globs; glob && *glob; glob++) {
    struct frame_owners owners = {.own_globs = (const char *[]){*glob, NULL}};
    if (!claims_any(&owners, profile))
      log_line(
          "warning: --mine '%s' matches no function, file or module; `tperf report --lines -n 0` "
          "lists them",
          *glob);
    frame_owners_deinit(&owners);
  }
}
