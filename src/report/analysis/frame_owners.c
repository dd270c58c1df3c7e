#include "src/report/analysis/frame_owners.h"

#include <fnmatch.h>

#include "src/base/log.h"
#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/report/model/command_line.h"

static bool add_vendor(struct frame_owners *owners, const struct runtime_names *language,
                       const char *function) {
  return language->owner_of(&(struct named_frame){function, .file = ""}) != OWNER_USER ||
         interner_keep(&owners->vendors, function, language->vendor_length(function));
}

bool frame_owners_init(struct frame_owners *owners, const struct profile *profile,
                       const struct view *view) {
  *owners = (struct frame_owners){view->own_globs, .has_language = profile->has_language_frames};
  if (!profile->has_language_frames) return true;
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    if (!role_is_language(profile_location(profile, id)->role)) continue;
    struct named_frame frame = view_frame_at(profile, id, 0, &owners->scratch);
    const struct runtime_names *language = frame_language_of(&frame);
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
  bool is_linked_in = owner == OWNER_SYSTEM && !frame_is_in_system_module(frame) &&
                      !frame->is_runtime && !frame_is_in_c_library(frame);
  for (const char *const *glob = owners->own_globs; *glob; glob++)
    if (matches_path(*glob, frame->file) || (!is_linked_in && matches_path(*glob, frame->path)))
      return true;
  return frame_owners_claim_function(owners, frame);
}

static bool is_of_other_vendor(const struct frame_owners *owners, const struct named_frame *frame) {
  const struct runtime_names *language = owners->vendors.count ? frame_language_of(frame) : NULL;
  size_t length =
      language && language->vendor_length ? language->vendor_length(frame->function) : 0;
  return length && !interner_find(&owners->vendors, frame->function, length);
}

enum frame_owner frame_owners_judge(struct frame_owners *owners, const struct named_frame *frame) {
  uint32_t known = hash_map_get_id(&owners->by_module, (uintptr_t)frame->path);
  enum frame_owner module_owner = known ? known - 1 : frame_owner_of_module(frame);
  if (!known) hash_map_put_id(&owners->by_module, (uintptr_t)frame->path, module_owner + 1);
  enum frame_owner owner = frame_owner_in_module(frame, module_owner);
  // Beside a language's frames, other generated code is that of its runtime's stubs.
  if (owners->has_language && !frame->is_language && !strcmp(frame->module, "[jit]"))
    owner = MIN(owner, OWNER_LIBRARY);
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
