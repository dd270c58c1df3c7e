// What a trace says about stacks, summed over time. Memory grows with the distinct stacks, and
// not with the samples. Ids start at 1, and zero stands for none. All zeros is an empty profile.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/common/interner.h"
#include "src/profiling/symbols/frame_role.h"
#include "src/profiling/waits/wait_reason.h"
#include "src/report/model/timeline.h"

struct profile_module {
  uint32_t path;      // As the trace processor names it, with a leading slash.
  uint32_t build_id;  // Raw bytes.
};

// The segment of a module's file that holds its code.
struct profile_segment {
  uint64_t address;
  uint64_t bytes;
  uint64_t offset;
};

struct profile_place {
  uint64_t module;
  uint64_t address;
};

struct profile_location {
  struct profile_place place;
  uint64_t function_offset_plus_one;
  uint32_t name;
  uint32_t role;
  uint32_t file;  // With `line`, for a language's frame. Native code has them in `lines`.
  uint32_t line;
};

struct profile_line {
  uint32_t function;
  uint32_t file;
  uint32_t number;
  uint32_t start;  // The line at which the function begins. Zero if unknown.
};

struct profile_lines {
  size_t count;
  struct profile_line items[];  // The innermost inlined function first.
};

// A process from one exec to the next, or a thread of one for as long as it has one name.
struct profile_task {
  int32_t id;
  uint32_t name;
  uint32_t process;  // Of a thread.
  uint32_t command;  // Of a process: its arguments after the first, with spaces between.
  uint32_t tasks;    // Of a process: the thread that stands for its tasks, if it has any.
  uint32_t labels;   // Of a process: a set of label_sets.h.
};

struct profile_event {
  uint32_t name;
  bool is_time;    // Whether it counts nanoseconds.
  bool has_waits;  // Whether it is of an off-CPU or a wall-clock profile.
  uint64_t samples;
  bool is_heap;  // A measure of a heap, whose weights may fall and which has no single samples.
  bool is_bytes;
  bool is_in_last_trace;  // With samples or none. Whoever adds traces up clears it between them.
  uint64_t period;        // How far its count rises between samples. Zero if that is not fixed.
};

// The events of a heap profile, the first four in pprof's order.
enum heap_measure {
  HEAP_OBJECTS,
  HEAP_ALLOC_OBJECTS,
  HEAP_ALLOC_SPACE,
  HEAP_SPACE,
  HEAP_TEMPORARY,  // Objects that were freed before their thread allocated again.
  HEAP_MEASURE_COUNT
};

enum { PPROF_HEAP_MEASURES = HEAP_TEMPORARY };

struct profile_key {
  uint32_t stack;
  uint32_t thread;
  uint32_t event;
  uint16_t reason;   // A wait_reason. A task has one too.
  uint16_t is_task;  // Such as a coroutine. Its time is no part of any thread's.
};

static inline bool profile_is_wait(struct profile_key key) { return key.reason && !key.is_task; }

struct profile_total {
  struct profile_key key;
  uint64_t samples;
  uint64_t weight;     // How far the event's count rose.
  uint64_t longest;    // Of its waits, also across files. Of tasks, the most at one time.
  uint64_t continued;  // The samples that only continue a wait of the file before.
  // A sample may also stand for other waits of its thread, and the time in the run queue after a
  // wait has no sample of its own.
  uint64_t unseen_waits;
  uint64_t shared_samples;    // The samples that stand for several waits.
  uint64_t doubtful_samples;  // Of those, the ones that follow such a sample of another stack.
  bool has_uncounted;         // Whether a sample stands for an unknown number of waits.
  bool is_longest_estimate;
};

struct timed_sample {
  struct profile_key key;
  uint32_t cpu;
  uint32_t fields;   // A tracepoint's, as a string.
  uint64_t time_ns;  // On the trace's own clock.
  uint64_t weight;
};

// What has ended some of a total's waits. Only a WAKER_THREAD has a stack and a thread.
struct waking_key {
  uint32_t total, kind, stack, thread;
};

struct profile_waking {
  struct waking_key key;
  uint64_t samples, weight;
};

enum { SPAN_STACKS = 8 };

// One wait, or with REASON_RUNNING a stretch between two waits of the thread's own choice.
struct slow_span {
  struct profile_key key;  // The stack of a stretch is that of the wait which ends it, or zero.
  uint64_t start_ns;       // Since the start of the recording.
  uint64_t length_ns;
  uint32_t stacks[SPAN_STACKS];  // Of samples from all over a stretch, and then zeros.
};

// The longest so far, in no order.
struct slow_spans {
  VECTOR(struct slow_span) list;
  uint64_t least_ns;  // No shorter one would be kept.
};

// What a runtime has said of a thread's locks.
struct profile_lock {
  int32_t tid, owner_tid;
  uint32_t name;  // Of the lock for which it waits, if that has an owner.
  bool holds_interpreter_lock;
};

// What one run has added to a total.
struct run_total {
  uint32_t run;  // From zero.
  uint32_t total;
  uint64_t samples, weight;
};

// Over a part of a heap profile, a stack may free more than it allocates. That is no growth.
static inline uint64_t profile_weight(const struct profile_total *total) {
  return (int64_t)total->weight < 0 ? 0 : total->weight;
}

struct profile {
  struct interner strings;
  struct interner modules;
  struct hash_map segments;  // By module. Not every trace has them.
  struct interner locations;
  struct interner stacks;  // Arrays of locations, the outermost first.
  struct interner places;
  struct hash_map lines;   // By place.
  VECTOR(bool) has_lines;  // By module.
  bool has_language_frames;
  bool is_imported;        // From a format that does not say what is a runtime's frame.
  bool has_source_frames;  // Whether any location has a file of its own.
  // Most stacks have one total, which is then found with no search.
  VECTOR(uint32_t) first_totals;  // By stack.
  struct interner later_keys;
  VECTOR(uint32_t) later_totals;  // By key.
  // In these three, the item with id N is at index N - 1.
  VECTOR(struct profile_total) totals;
  VECTOR(struct profile_task) tasks;
  VECTOR(struct profile_event) events;
  uint32_t heap_events[HEAP_MEASURE_COUNT];
  struct interner waking_keys;
  VECTOR(struct profile_waking) wakings;
  bool has_wakers;  // Whether the capture could see them.
  struct slow_spans stretches, long_waits;
  VECTOR(struct profile_lock) locks;
  struct interner label_sets;
  struct hash_map recording_labels;  // The sets that whole traces have.
  uint32_t run_count;                // A run is a file, or the files of one rotation.
  // These three are empty unless the read_options ask for them.
  VECTOR(struct run_total) run_totals;  // In the order of the runs.
  struct timeline timeline;             // From the start of the range that was read.
  VECTOR(struct timed_sample) timed_samples;

  uint64_t samples;  // With stacks.
  uint64_t kernel_samples;
  uint64_t repeats;               // For each sample, how many others are copies of the same stop.
  uint64_t copies_of_rare_stops;  // Those past a stop's twentieth.
  uint64_t unfinished;            // Of the samples, the stacks that are not whole.
  uint64_t lost;                  // By the kernel.
  uint64_t skipped;               // By the producer, or for lack of what came before in the trace.
  uint64_t cut_short;       // Heap profiles that ended before their process and their session.
  uint64_t heap_states;     // Of all processes.
  uint64_t heap_step_ns;    // The longest time between two states of a heap.
  bool has_sampled_counts;  // Whether some counts of objects are not estimates of the true ones.
  bool lacks_heap_dumps;    // Some were lost, as when a buffer wraps.
  // Of the part of the trace that was asked for. The start is real time, or zero if unknown.
  uint64_t started_at_ns;
  uint64_t duration_ns;
  uint64_t from_ns;     // Where that part starts in the recording.
  uint64_t covered_ns;  // How much time its traces have recorded in all. Zero if unknown.
  bool is_out_of_memory;
};

void profile_deinit(struct profile *profile);

// These note a lack of memory in the profile, and then return zero.
uint32_t profile_intern(struct profile *profile, struct interner *interner, const void *value,
                        size_t size);
// Bytes that are not UTF-8 are escaped. The empty string is zero.
uint32_t profile_add_text(struct profile *profile, struct cursor bytes);
uint32_t profile_add_name(struct profile *profile, const char *name);  // Takes null too.
// With no module it gets the one that has no path.
uint32_t profile_add_location(struct profile *profile, struct profile_location location);
uint32_t profile_add_task(struct profile *profile, struct profile_task task);
uint32_t profile_add_event(struct profile *profile, struct profile_event event);
// Returns the id of its total.
uint32_t profile_add_sample(struct profile *profile, struct profile_key key, uint64_t samples,
                            uint64_t weight);
void profile_add_waking(struct profile *profile, struct waking_key key, uint64_t weight);
// Multiplies the weights, or else the samples, by a factor over one.
void profile_scale(struct profile *profile, double factor, bool scales_samples);
// Forgets the totals, and all that refers to them. The caller frees the old ones.
struct profile_total *profile_take_totals(struct profile *profile);
void profile_set_lines(struct profile *profile, struct profile_place place,
                       const struct profile_line *lines, size_t count);

// Each is zero if the key has none.
uint32_t profile_find_total(const struct profile *profile, struct profile_key key);
uint64_t profile_weight_at(const struct profile *profile, struct profile_key key);

// Zero if no event has samples.
uint32_t profile_first_sampled_event(const struct profile *profile);

// The first module whose file has this name, or zero.
uint32_t profile_find_module(const struct profile *profile, const char *name);

// Empty if the module is zero or has no build id.
struct cursor profile_build_id(const struct profile *profile, uint32_t module);

// Null if the place has none.
const struct profile_lines *profile_lines_at(const struct profile *profile,
                                             struct profile_place place);

static inline const char *profile_text(const struct profile *profile, uint32_t id) {
  return id ? (const char *)interner_get(&profile->strings, id)->bytes : "";
}

static inline const struct profile_module *profile_module(const struct profile *profile,
                                                          uint32_t id) {
  return (const struct profile_module *)interner_get(&profile->modules, id)->bytes;
}

static inline const char *profile_module_path(const struct profile *profile, uint32_t id) {
  return profile_text(profile, profile_module(profile, id)->path);
}

static inline const struct profile_location *profile_location(const struct profile *profile,
                                                              uint32_t id) {
  return (const struct profile_location *)interner_get(&profile->locations, id)->bytes;
}

static inline const uint32_t *profile_stack(const struct profile *profile, uint32_t id,
                                            size_t *depth) {
  const struct interned *stack = interner_get(&profile->stacks, id);
  *depth = stack->size / sizeof(uint32_t);
  return (const uint32_t *)stack->bytes;
}

static inline struct profile_task *profile_task(const struct profile *profile, uint32_t id) {
  return &profile->tasks.items[id - 1];
}

static inline struct profile_event *profile_event(const struct profile *profile, uint32_t id) {
  return &profile->events.items[id - 1];
}
