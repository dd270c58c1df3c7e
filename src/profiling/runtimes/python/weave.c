#include "src/profiling/runtimes/python/weave.h"

#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/python/layout.h"

enum {
  // While the loop links or unlinks its frame, it is this near to the innermost.
  LINKING_DEPTH = 2,
  MAX_SEARCHES = 16,  // Of the whole stack, for an anchor.
};

// The frames that one call of the loop runs.
struct python_group {
  uint32_t first;  // Among the weaver's locations.
  uint32_t count;
  uint64_t anchor;  // An address in that call's frame. Zero if unknown.
  bool starts_state;
  bool is_placed;
  uint32_t index;  // Of the native frame at which it is placed.
};

struct job {
  struct python_weaver *weaver;
  struct unwound *stack;
  struct python_reading reading;
  bool is_complete;  // Whether the chain has all the thread's frames.
  bool is_broken;    // Whether the thread has more than those.
  bool failed;
};

static bool is_loop(const struct job *job, uint32_t index) {
  return definitions_role(&job->reading.context->definitions, job->stack->frames[index].location) ==
         ROLE_INTERPRETER_LOOP;
}

static uint32_t unread_location(const struct job *job) {
  return source_function_marker(&job->reading.context->definitions, "[unread Python frames]");
}

static void add_location(struct job *job, uint32_t location) {
  if (location == PYTHON_NO_FRAME) return;
  job->failed |= !VECTOR_PUSH(&job->weaver->locations, location ?: unread_location(job));
}

static void close_group(struct job *job, struct python_group *open, uint64_t anchor) {
  uint32_t end = job->weaver->locations.count;
  job->failed |= !VECTOR_PUSH(&job->weaver->groups,
                              (struct python_group){open->first, end - open->first, anchor,
                                                    .starts_state = open->starts_state});
  *open = (struct python_group){.first = end};
}

// The JIT's code tells its frame where it is only before a call that could look. So the line is
// that of some earlier call, unless this one has led out of the interpreter or back into its loop.
static bool is_line_stale(const struct job *job) {
  for (uint32_t i = 0; job->weaver->jit_location && i < job->stack->depth; i++) {
    uint32_t location = job->stack->frames[i].location;
    if (location == job->weaver->jit_location) return true;
    if (definitions_role(&job->reading.context->definitions, location) != ROLE_RUNTIME) break;
  }
  return false;
}

static void read_groups(struct job *job, struct cursor chain) {
  struct python_reading *reading = &job->reading;
  struct python_weaver *weaver = job->weaver;
  struct python_group open = {0};
  struct python_record record;
  weaver->locations.count = weaver->groups.count = 0;
  if (!cursor_read(&chain, &record, sizeof record)) return;
  job->is_complete = chain.left;
  reading->minor = record.number;
  while (chain.left && cursor_read(&chain, &record, sizeof record)) {
    if (record.kind == PYTHON_CODE) {
      python_codes_add(reading, record, &chain);
    } else if (record.kind == PYTHON_FRAME) {
      if (!weaver->locations.count && is_line_stale(job)) record.number = PYTHON_NO_OFFSET;
      add_location(job, python_codes_locate(reading, record));
      if (reading->minor < PYTHON_FIRST_WITH_ANCHORS) close_group(job, &open, 0);
    } else if (record.kind == PYTHON_ENTRY) {
      close_group(job, &open, record.value);
    } else if (record.kind == PYTHON_LEFT_OVER) {
      weaver->locations.count = open.first;
    } else if (record.kind == PYTHON_CUT && reading->minor >= PYTHON_FIRST_WITH_ANCHORS) {
      add_location(job, 0);
      close_group(job, &open, 0);
      job->is_complete = false;
    } else {
      job->is_broken |= record.kind != PYTHON_END || open.first != weaver->locations.count;
      weaver->locations.count = open.first;
      open.starts_state = true;
    }
  }
  job->is_broken |= record.kind != PYTHON_END && record.kind != PYTHON_CUT;
  job->is_complete &= !job->is_broken;
}

static void place(struct job *job, struct python_group *group, uint32_t index) {
  job->weaver->group_at.items[index] = 1 + (group - job->weaver->groups.items);
  group->is_placed = true;
  group->index = index;
}

// A group that was cut has no anchor, and belongs to the next call of the loop.
static bool holds(const struct job *job, uint32_t index, uint64_t anchor) {
  const struct unwound_frame *frame = &job->stack->frames[index];
  if (!anchor) return is_loop(job, index);
  return index + 1 < job->stack->depth && anchor >= frame[0].stack_pointer &&
         anchor < frame[1].stack_pointer &&
         definitions_role(&job->reading.context->definitions, frame->location);
}

static void place_by_anchors(struct job *job) {
  uint32_t next = 0, searches = 0;
  VECTOR_EACH (group, &job->weaver->groups) {
    if (group->starts_state) next = 0;
    uint32_t index = next;
    while (index < job->stack->depth && !holds(job, index, group->anchor)) index++;
    if (index < job->stack->depth) {
      place(job, group, index);
      next = index + 1;
    }
    if ((group->starts_state || !group->is_placed) && ++searches == MAX_SEARCHES) return;
  }
}

// Each call of the loop has one frame, but for an innermost one that is linking or unlinking it.
static void place_by_order(struct job *job) {
  const struct unwound *stack = job->stack;
  size_t count = job->weaver->groups.count, loops = 0, innermost = 0;
  for (uint32_t i = stack->depth; i--;)
    if (is_loop(job, i)) loops++, innermost = i;
  bool is_countable = stack->end == STACK_WHOLE && job->is_complete;
  bool may_be_linking = innermost < LINKING_DEPTH;
  if (is_countable ? count > loops || (may_be_linking && loops > count + 1) : may_be_linking)
    return;
  struct python_group *group = job->weaver->groups.items;
  for (uint32_t i = innermost + (may_be_linking && loops > count); i < stack->depth && count; i++)
    if (is_loop(job, i)) place(job, group++, i), count--;
}

static void add_frame(struct job *job, uint32_t location, uint64_t stack_pointer) {
  job->failed |= !VECTOR_PUSH(&job->weaver->woven, (struct unwound_frame){location, stack_pointer});
}

static void add_group(struct job *job, const struct python_group *group) {
  for (uint32_t i = 0; i < group->count; i++)
    add_frame(job, job->weaver->locations.items[group->first + i], group->anchor);
}

// Where the native stack ends early, its Python callers are still known. What lies between is not.
static size_t find_outer_groups(const struct job *job) {
  size_t first = job->weaver->groups.count;
  while (job->stack->end != STACK_WHOLE && first && !job->weaver->groups.items[first - 1].is_placed)
    first--;
  return first;
}

static void add_outer_groups(struct job *job, size_t first) {
  const struct python_group *groups = job->weaver->groups.items;
  size_t count = job->weaver->groups.count;
  if (first < count) add_frame(job, unread_location(job), 0);
  for (size_t i = first; i < count && (i == first || !groups[i].starts_state); i++)
    add_group(job, &groups[i]);
}

static bool lacks_group(const struct job *job, uint32_t index) {
  return !job->weaver->group_at.items[index] && is_loop(job, index) &&
         (index >= LINKING_DEPTH || !job->is_complete);
}

// A call of the loop with no frames gets a marker. Frames may also be missing where no such call
// shows: then this gives the native frame inside which they are, and otherwise UINT32_MAX.
static uint32_t find_hidden_gap(const struct job *job, size_t inner_groups) {
  for (uint32_t i = 0; i < job->stack->depth; i++)
    if (lacks_group(job, i)) return UINT32_MAX;
  uint32_t next = 0;
  for (size_t i = 0; i < inner_groups; i++) {
    const struct python_group *group = &job->weaver->groups.items[i];
    if (group->is_placed) next = MIN(group->index + 1, job->stack->depth - 1);
    if (!group->is_placed && group->count) return next;
  }
  return job->is_broken ? next : UINT32_MAX;
}

static void add_all_frames(struct job *job) {
  struct python_weaver *weaver = job->weaver;
  const struct unwound *stack = job->stack;
  size_t outer = find_outer_groups(job);
  uint32_t gap = find_hidden_gap(job, outer);
  weaver->woven.count = 0;
  for (uint32_t i = 0; i < stack->depth; i++) {
    uint32_t group = weaver->group_at.items[i];
    if (i == gap || lacks_group(job, i)) add_frame(job, unread_location(job), 0);
    if (group) add_group(job, &weaver->groups.items[group - 1]);
    add_frame(job, stack->frames[i].location, stack->frames[i].stack_pointer);
  }
  add_outer_groups(job, outer);
}

void python_weave(struct python_weaver *weaver, struct python_reading reading, struct cursor chain,
                  struct unwound *stack) {
  struct job job = {weaver, stack, .reading = reading};
  read_groups(&job, chain);
  if (!stack->depth) return;
  if (!job.failed && VECTOR_RESERVE(&weaver->group_at, stack->depth)) {
    memset(weaver->group_at.items, 0, stack->depth * sizeof *weaver->group_at.items);
    (job.reading.minor >= PYTHON_FIRST_WITH_ANCHORS ? place_by_anchors : place_by_order)(&job);
    add_all_frames(&job);
  } else {
    job.failed = true;
  }
  if (job.failed) {
    stack->end = STACK_OUT_OF_MEMORY;
    return;
  }
  if (weaver->woven.count > MAX_USER_FRAMES) stack->end = STACK_TRUNCATED;
  stack->depth = MIN(weaver->woven.count, MAX_USER_FRAMES);
  memcpy(stack->frames, weaver->woven.items, stack->depth * sizeof *stack->frames);
}

void python_weave_alone(struct python_weaver *weaver, struct python_reading reading,
                        struct cursor chain, struct unwound *stack) {
  struct job job = {weaver, stack, .reading = reading};
  read_groups(&job, chain);
  stack->depth = job.failed ? 0 : MIN(weaver->locations.count, MAX_USER_FRAMES);
  for (uint32_t i = 0; i < stack->depth; i++)
    stack->frames[i] = (struct unwound_frame){.location = weaver->locations.items[i]};
}

void python_weaver_deinit(struct python_weaver *weaver) {
  VECTOR_FREE(&weaver->locations);
  VECTOR_FREE(&weaver->groups);
  VECTOR_FREE(&weaver->group_at);
  VECTOR_FREE(&weaver->woven);
}
