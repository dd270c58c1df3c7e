// Whose code a frame is in one report: by the frame itself, by the user's --mine, and by the
// profile's main functions.
#pragma once

#include "src/profiling/frames/frame_owner.h"
#include "src/report/model/view.h"

// The view must outlive it.
struct frame_owners {
  const char *const *own_globs;
  bool has_language;
  struct interner vendors;    // Of the main functions, such as "com.example".
  struct hash_map by_module;  // An owner plus one, by the address of the path in the profile.
  struct buffer scratch;
};

// False when out of memory. Call deinit either way.
bool frame_owners_init(struct frame_owners *owners, const struct profile *profile,
                       const struct view *view);
void frame_owners_deinit(struct frame_owners *owners);
enum frame_owner frame_owners_judge(struct frame_owners *owners, const struct named_frame *frame);

// Logs each of the view's `own_globs` that no frame matches.
void frame_owners_warn_of_unused_globs(const struct view *view, const struct profile *profile);

// Whether the user has claimed the function by its name, and not only its file or module.
bool frame_owners_claim_function(struct frame_owners *owners, const struct named_frame *frame);
