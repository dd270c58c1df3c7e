// Which of a profile's totals a report shows, what each weighs, and what its frames are called.
#pragma once

#include "src/base/buffer.h"
#include "src/profiling/waits/wait_signs.h"
#include "src/report/model/profile.h"

enum view_group {
  GROUP_NONE,
  GROUP_PROCESS,
  GROUP_THREAD,
  GROUP_STATE,
  GROUP_PID,
  GROUP_TID,
  GROUP_REASON,
  GROUP_LABEL,
};

// What a table's rows may be of, in place of functions.
enum view_column {
  COLUMN_NONE,
  COLUMN_PROCESS,
  COLUMN_PID,
  COLUMN_THREAD,
  COLUMN_MODULE,
  COLUMN_COMM,
  COLUMN_FUNCTION,
  COLUMN_LABEL,
  COLUMN_COUNT
};

// Which frames to show of a stack that has a language's frames. Any other stack is shown whole.
enum view_frames {
  FRAMES_LANGUAGE,  // All but the runtime's own.
  FRAMES_ALL,
  FRAMES_NATIVE,
};

extern const char *const view_frames_names[];  // In that order, and then a null.

enum { MAX_LABEL_FILTERS = 16 };

struct label_filter {
  const char *key;
  const char *glob;  // For the value. A container's id may also be cut short.
};

struct view {
  const char *process;  // An id, or a glob for the name. Null for all.
  const char *thread;
  struct label_filter labels[MAX_LABEL_FILTERS];  // All must match. Zeros follow the last.
  const char *label_key;                          // For GROUP_LABEL and COLUMN_LABEL.
  uint32_t event;                                 // Zero for all.
  bool counts_samples;
  bool hides_inlined;
  bool hides_tasks;
  uint32_t hidden_reasons;  // A bit for each.
  bool is_of_wakers;        // Whether their stacks have taken the place of the waits'.
  bool by_line;             // Whether each line of a function is a frame of its own.
  enum view_group group;
  enum view_frames frames;
  // Whether a function's parts and aliases count as one, and namesakes in two modules as two.
  bool is_for_people;
  bool links_lines;  // With `by_line`: whether a tree also knows the function of each line.
  bool is_flat;  // Whether only the names of the functions are wanted, and the sum of the weights.
  // Whether only the sum of each function and the trunk are wanted, of one profile with no groups,
  // columns or lines. That spares a tree most of its nodes.
  bool wants_only_sums;
  const struct profile *compared;          // The other of two profiles, or null.
  enum view_column columns[COLUMN_COUNT];  // If there are any, they take the place of each stack.
  bool *hidden_stacks;                     // By id. May be null.
  // By id: locations that are shown whatever `frames` says, with their callers and callees. May be
  // null.
  bool *unfolded;
  const char *const *own_globs;  // What the user calls their code, and then a null. May be null.
};

bool view_shows(const struct view *view, const struct profile *profile,
                const struct profile_total *total);

static inline bool view_is_of_heap(const struct view *view, const struct profile *profile) {
  return view->event && profile_event(profile, view->event)->is_heap;
}

// Whether it shows the bytes or the blocks that were not freed.
static inline bool view_is_of_unfreed(const struct view *view, const struct profile *profile) {
  return view->event && (view->event == profile->heap_events[HEAP_SPACE] ||
                         view->event == profile->heap_events[HEAP_OBJECTS]);
}

static inline uint64_t view_weight(const struct view *view, const struct profile_total *total) {
  return view->counts_samples ? total->samples : profile_weight(total);
}

uint64_t view_total_weight(const struct view *view, const struct profile *profile);

// The weight of the stacks that only `hidden_stacks` keeps out of the view.
uint64_t view_hidden_weight(const struct view *view, const struct profile *profile);

// Copies the locations of a stack that the view shows, the outermost first. False when out of
// memory.
typedef VECTOR(uint32_t) view_locations;
bool view_stack(const struct view *view, const struct profile *profile, uint32_t stack,
                view_locations *locations);

// A location is one frame, and one more for each function inlined there.
size_t view_frame_count(const struct view *view, const struct profile *profile, uint32_t location);

// Locations that have one key have the same frames. Zero if the location may be unlike any other.
uint64_t view_location_key(const struct profile *profile, uint32_t location);

// Index zero is the outermost. Code with no name is called module+0x…, in `scratch`.
struct named_frame view_frame_at(const struct profile *profile, uint32_t location, size_t index,
                                 struct buffer *scratch);

// Gives the frames of a stack, the innermost first. The caller sets the first two fields, and
// zeroes the rest.
struct view_walk {
  const struct profile *profile;
  const struct view *view;
  view_locations locations;  // Those that are still left.
  size_t inline_depth;       // Of the frame that it gave last. Zero if that is not inlined.
  struct buffer scratch;
};

void view_walk_start(struct view_walk *walk, uint32_t stack);  // Takes zero too.
wait_frame_source view_walk_next;
void view_walk_deinit(struct view_walk *walk);
#define AUTO_VIEW_WALK __attribute__((cleanup(view_walk_deinit)))

struct wait_signs view_find_signs(const struct profile *profile, uint32_t stack, bool is_task);

// The name of a process or thread, or else its id, in `scratch`.
const char *view_task_name(const struct profile *profile, uint32_t task, struct buffer *scratch);

// The same with its id, and for a process as much of its command line as tells it from its
// namesakes.
const char *view_task_label(const struct profile *profile, uint32_t task, struct buffer *scratch);

// The same for people, who also learn which thread is its process's main one.
const char *view_task_title(const struct profile *profile, uint32_t task, struct buffer *scratch);

// The value of the view's `label_key` for a process, or else such as "[no host]", in `scratch`.
const char *view_label_value(const struct view *view, const struct profile *profile,
                             uint32_t process, struct buffer *scratch);
