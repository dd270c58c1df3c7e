// Whose code a frame is, told from its names and paths. Each language has its own rules, which
// apply only to its own frames: `core::` is Rust's library, and in C++ anybody's namespace.
#pragma once

#include "src/report/model/view.h"

// From the least to the most likely to be the code that somebody wants to change.
enum frame_owner {
  OWNER_SYSTEM,   // The kernel, the C library, and a language's runtime and standard library.
  OWNER_LIBRARY,  // A dependency.
  OWNER_USER,
};

// By the frame alone.
enum frame_owner frame_owner_of(const struct view_frame *frame);

// Adds what the user has said, and what the whole profile shows. It lives no longer than those.
struct frame_owners {
  const char *const *own_globs;
  struct interner java_owners;  // Who the main classes are by, such as "com.example".
  struct buffer scratch;
};

// It needs a deinit even if it runs out of memory, and is then false.
bool frame_owners_init(struct frame_owners *owners, const struct profile *profile,
                       const struct view *view);
void frame_owners_deinit(struct frame_owners *owners);
enum frame_owner frame_owners_judge(struct frame_owners *owners, const struct view_frame *frame);

// Logs each of the view's `own_globs` that no frame matches.
void frame_owners_warn_of_unused_globs(const struct view *view, const struct profile *profile);

// Whether the user has claimed the function by its name, and not only its file or module.
bool frame_owners_claim_function(struct frame_owners *owners, const struct view_frame *frame);
