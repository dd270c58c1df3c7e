// Finds the place in the user's own code that led to a stack: the line that burns CPU or calls a
// library that does, that allocates, or that waits.
#pragma once

#include "src/report/analysis/frame_owners.h"

enum place_kind { PLACE_OF_WORK, PLACE_OF_ALLOCATION, PLACE_OF_WAIT };
enum { MAX_PLACE_FRAMES = 4 };

// The texts are ids among the places' own. Zero is none.
struct place_frame {
  uint32_t function, file, line;
};

struct place {
  struct place_frame
      frames[MAX_PLACE_FRAMES];  // The place, and then the callers that are no system's.
  uint32_t call;  // The library's function that the first calls, or for a wait the one that blocks.
  uint32_t owner;  // The frame_owner of the first.
};

struct judged_frame;

// The profile and the view must outlive it.
struct places {
  const struct profile *profile;
  const struct view *view;
  struct interner texts;
  bool is_out_of_memory;

  uint32_t *starts;               // By location: the index of its first frame plus one, or zero.
  struct hash_map starts_by_key;  // The same by view_location_key.
  VECTOR(struct judged_frame) judged;
  // A place is near the inner end of its stack, so frames are judged from there, when needed.
  VECTOR(uint32_t) stack;    // Indexes into `judged`, the innermost first.
  view_locations locations;  // Those of the stack that are still left.
  struct frame_owners owners;
  struct buffer scratch[3];
};

void places_init(struct places *places, const struct profile *profile, const struct view *view);
void places_deinit(struct places *places);
#define AUTO_PLACES __attribute__((cleanup(places_deinit)))

// All zeros if the view shows none of the stack. `max_frames` is from 1 to MAX_PLACE_FRAMES.
struct place places_find(struct places *places, uint32_t stack, enum place_kind kind,
                         size_t max_frames);

// Takes a function's NAME_BASE.
bool places_wraps_allocator(const char *base_name);

// Whether an event loop is running one of its tasks in the stack.
bool places_is_in_task(struct places *places, uint32_t stack);

static inline const char *places_text(const struct places *places, uint32_t id) {
  return id ? (const char *)interner_get(&places->texts, id)->bytes : "";
}

static inline bool place_frames_equal(struct place_frame left, struct place_frame right) {
  return left.function == right.function && left.file == right.file && left.line == right.line;
}
