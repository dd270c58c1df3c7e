#include "src/profiling/runtimes/script/weave.h"

#include "src/profiling/modules/source_function.h"

struct script_frame {
  uint32_t location;
  uint32_t kind;
  uint32_t function_start;  // Of its native code, if that is in the runtime's file.
  uint32_t group;           // From the innermost.
  uint32_t outside;         // The index of the native frame that comes next.
};

struct job {
  struct script_weaver *weaver;
  const struct script_reading *reading;
  struct unwound *stack;
  uint32_t groups;  // That are closed.
  bool is_complete;
  bool failed;
};

static enum frame_role role_at(const struct job *job, uint32_t index) {
  return definitions_role(&job->reading->context->definitions, job->stack->frames[index].location);
}

static uint32_t unread_location(const struct job *job) {
  return source_function_marker(&job->reading->context->definitions, job->weaver->unread_name);
}

// One call of the loop may have several frames, of which this notes the innermost.
static void find_loops(struct job *job) {
  job->weaver->loops.count = 0;
  for (uint32_t i = 0; i < job->stack->depth; i++) {
    if (role_at(job, i) == ROLE_INTERPRETER_LOOP &&
        (!i || role_at(job, i - 1) != ROLE_INTERPRETER_LOOP))
      job->failed |= !VECTOR_PUSH(&job->weaver->loops, i);
  }
}

// A JIT's code tells its frame where it is only before a call that could look.
static bool is_line_stale(const struct job *job) {
  for (uint32_t i = 0; i < job->stack->depth; i++) {
    if (job->stack->frames[i].location == job->weaver->jit_location) return true;
    if (role_at(job, i) == ROLE_INTERPRETER_LOOP) return false;
  }
  return true;
}

static void add_frame(struct job *job, uint32_t location, uint32_t kind, uint32_t function_start) {
  __auto_type frames = &job->weaver->frames;
  if (!location && frames->count && frames->items[frames->count - 1].kind == SCRIPT_UNREAD) return;
  job->failed |= !VECTOR_PUSH(frames, (struct script_frame){location ?: unread_location(job),
                                                            location ? kind : SCRIPT_UNREAD,
                                                            function_start, .group = job->groups});
}

// The function that starts a fiber or a thread is its root, whether or not CFI leads on from there.
static void find_root(const struct job *job, uint64_t stack_end) {
  enum { MOST_BYTES = 512 };
  struct unwound *stack = job->stack;
  if (stack->depth && role_at(job, stack->depth - 1) == ROLE_RUNTIME &&
      stack_end - stack->frames[stack->depth - 1].stack_pointer <= MOST_BYTES)
    stack->end = STACK_WHOLE;
}

static void read_frames(struct job *job, struct cursor chain) {
  struct script_record record;
  job->weaver->frames.count = 0;
  while (chain.left && cursor_read(&chain, &record, sizeof record)) {
    job->is_complete = record.kind == SCRIPT_END;
    job->groups += record.kind == SCRIPT_ENTRY;
    if (record.kind == SCRIPT_FUNCTION) script_functions_add(job->reading, record, &chain);
    if (record.kind == SCRIPT_UNREAD) add_frame(job, 0, 0, 0);
    if (record.kind == SCRIPT_END) find_root(job, record.value);
    if (record.kind < SCRIPT_FRAME || record.kind > SCRIPT_FOREIGN_NATIVE) continue;
    uint32_t function_start = record.kind == SCRIPT_OWN_NATIVE ? record.number : 0;
    if (record.kind != SCRIPT_FRAME ||
        (!job->weaver->frames.count && job->weaver->loops.count && is_line_stale(job)))
      record.number = 0;
    add_frame(job, script_functions_locate(job->reading, record), record.kind, function_start);
  }
  if (!job->is_complete && (job->weaver->frames.count || job->weaver->loops.count))
    add_frame(job, 0, 0, 0);
}

// A runtime links a group before it calls the loop, and unlinks it before the loop returns. So the
// two may differ at the inner end, and are matched from the outer one if both are whole. Frames
// outside all groups were called by native code: they go inside the last loop that has none, or
// else to the leaf.
static uint32_t outside_of_group(const struct job *job, uint32_t group) {
  const __auto_type loops = &job->weaver->loops;
  int64_t loop = group;
  if (job->is_complete && job->stack->end == STACK_WHOLE)
    loop += (int64_t)loops->count - job->groups;
  if (loop < 0) return 0;
  if (loop < (int64_t)loops->count) return loops->items[loop];
  if (job->stack->end != STACK_WHOLE) return job->stack->depth;
  uint32_t index = loops->count ? loops->items[loops->count - 1] : 0;
  // Past the frames of that loop, and of what else the runtime has called there.
  while (index < job->stack->depth && role_at(job, index) == ROLE_INTERPRETER_LOOP) index++;
  for (uint32_t i = index; i < job->stack->depth; i++)
    if (role_at(job, i) == ROLE_RUNTIME) index = i;
  return index;
}

// Goes inwards past the runtime's frames, and then past those of an extension.
static uint32_t pass_extension(const struct job *job, uint32_t outside, uint32_t least) {
  uint32_t index = outside;
  while (index > least && role_at(job, index - 1) != ROLE_PLAIN) index--;
  if (index == least) return outside;
  while (index > least && role_at(job, index - 1) == ROLE_PLAIN) index--;
  return index;
}

// The index of the outermost native frame of a function, or `outside` if it has left by a tail
// call.
static uint32_t find_function(const struct job *job, uint32_t start, uint32_t outside,
                              uint32_t least) {
  for (uint32_t i = outside; i-- > least;)
    if (definitions_function_start(&job->reading->context->definitions,
                                   job->stack->frames[i].location) == start)
      return i;
  return outside;
}

// What a function in native code calls in turn lies inside that function's native frames.
static void place_frames(struct job *job) {
  struct script_frame *frames = job->weaver->frames.items;
  uint32_t outside = job->stack->depth;
  for (size_t i = job->weaver->frames.count; i--;) {
    struct script_frame *frame = &frames[i];
    outside = frame->outside = MIN(outside, outside_of_group(job, frame->group));
    if (frame->kind != SCRIPT_OWN_NATIVE && frame->kind != SCRIPT_FOREIGN_NATIVE) continue;
    uint32_t least = frame->group ? outside_of_group(job, frame->group - 1) : 0;
    outside = frame->function_start ? find_function(job, frame->function_start, outside, least)
                                    : pass_extension(job, outside, MIN(outside, least));
    if (frame->function_start && outside < frame->outside) frame->outside = outside + 1;
  }
}

// A thread that the runtime knows nothing of has none of its frames.
static bool is_in_runtime(const struct job *job) {
  for (uint32_t i = 0; i < job->stack->depth; i++)
    if (role_at(job, i) >= ROLE_RUNTIME) return true;
  return job->stack->end != STACK_WHOLE;
}

void script_weave(struct script_weaver *weaver, const struct script_reading *reading,
                  struct cursor chain, struct unwound *stack) {
  struct job job = {weaver, reading, .stack = stack};
  find_loops(&job);
  read_frames(&job, chain);
  if (!weaver->frames.count || !stack->depth || !is_in_runtime(&job)) return;
  if (job.failed || !VECTOR_RESERVE(&weaver->woven, weaver->frames.count + stack->depth)) {
    stack->end = STACK_OUT_OF_MEMORY;
    return;
  }
  place_frames(&job);
  size_t count = 0, next = 0;
  for (uint32_t i = 0; i <= stack->depth; i++) {
    for (; next < weaver->frames.count && weaver->frames.items[next].outside == i; next++)
      weaver->woven.items[count++] =
          (struct unwound_frame){.location = weaver->frames.items[next].location};
    if (i < stack->depth) weaver->woven.items[count++] = stack->frames[i];
  }
  if (count > MAX_USER_FRAMES) stack->end = STACK_TRUNCATED;
  stack->depth = MIN(count, MAX_USER_FRAMES);
  memcpy(stack->frames, weaver->woven.items, stack->depth * sizeof *stack->frames);
}

void script_weaver_deinit(struct script_weaver *weaver) {
  VECTOR_FREE(&weaver->frames);
  VECTOR_FREE(&weaver->loops);
  VECTOR_FREE(&weaver->woven);
}
