// Up to 3.13, asyncio has its tasks in a WeakSet. Later each thread's state has a list of them.
//
//   task -> coroutine -> its frame -> the top of that frame's stack, which it awaits -> ...
#include "src/profiling/runtimes/python/tasks.h"

#include "src/base/vector.h"
#include "src/profiling/runtimes/python/objects.h"

#define WALK_STEP static inline
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/python/walk.h"

enum { MAX_AWAITS = 256, MAX_COROUTINE_BYTES = 256 };

struct listing {
  struct python_walk walk;
  struct python_objects objects;
  VECTOR(uint64_t) tasks;  // Each one's start, or its link in a list.
  int64_t to_coroutine;    // From there. Zero until it is known.
  uint64_t coroutine_type;
};

WALK_INLINE bool python_read(struct python_walk *walk, void *out, __u32 bytes, __u64 address) {
  return remote_memory_read(&((struct listing *)walk)->objects.inspection->memory, address, out,
                            bytes);
}

WALK_INLINE bool python_read_shared(struct python_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return python_read(walk, out, bytes, address);
}

static bool add_task(struct listing *listing, uint64_t task) {
  return listing->tasks.count < MAX_TASKS && VECTOR_PUSH(&listing->tasks, task);
}

// An entry of a set is a key and its hash.
static void find_in_set(struct listing *listing) {
  const struct python_objects *objects = &listing->objects;
  uint64_t *set = &objects->inspection->request.hint;
  const char *name = objects->build.minor == 11 ? "_all_tasks" : "_scheduled_tasks";
  *set = *set ?: python_attribute(objects, python_global(objects, "asyncio.tasks", name), "data");
  if (!python_is_a(objects, *set, "set")) return;
  uint64_t table = python_word(objects, *set + objects->layout->set_table);
  uint64_t last = python_word(objects, *set + objects->layout->set_mask);
  for (uint64_t i = 0; i <= MIN(last, 8 * MAX_TASKS); i++) {
    uint64_t reference = python_word(objects, table + 16 * i);
    if (reference && python_word(objects, table + 16 * i + 8) != UINT64_MAX)
      add_task(listing, reference);
  }
}

// A link is the next one and then the one before. A task that has left the list has neither.
static void find_in_lists(struct listing *listing) {
  const struct python_objects *objects = &listing->objects;
  const struct python_layout *layout = &objects->build.layout;
  uint64_t state = python_word(objects, objects->interpreter + layout->interpreter_first_thread);
  for (int i = 0; state && i < MAX_INSPECTED_THREADS; i++) {
    uint64_t head = state + objects->layout->thread_tasks;
    for (uint64_t last = head, link = python_word(objects, head);
         link != head && python_word(objects, link + 8) == last && add_task(listing, link);
         link = python_word(objects, last = link))
      continue;
    state = python_word(objects, state + layout->thread_next);
  }
}

static bool is_coroutine(struct listing *listing, uint64_t object) {
  uint64_t type =
      python_word(&listing->objects, object + listing->objects.build.layout.object_type);
  if (type != listing->coroutine_type && python_is_a(&listing->objects, object, "coroutine"))
    listing->coroutine_type = type;
  return type && type == listing->coroutine_type;
}

// No header describes a task. Its coroutine is among its last fields, before its link.
static uint64_t find_coroutine(struct listing *listing, uint64_t task) {
  enum { MAX_TASK_BYTES = 176, MAX_BYTES_TO_LINK = 48 };
  const struct python_objects *objects = &listing->objects;
  bool is_link = objects->layout->thread_tasks;
  int64_t offset = is_link ? 0 : MAX_TASK_BYTES;
  for (; !listing->to_coroutine && offset > (is_link ? -MAX_BYTES_TO_LINK : 0); offset -= 8)
    if (is_coroutine(listing, python_word(objects, task + offset))) listing->to_coroutine = offset;
  uint64_t coroutine = python_word(objects, task + listing->to_coroutine);
  return listing->to_coroutine && is_coroutine(listing, coroutine) ? coroutine : 0;
}

static int8_t state_of(const struct python_objects *objects, uint64_t coroutine) {
  return (int8_t)python_word(objects, coroutine + objects->layout->coroutine_state);
}

// From 3.14 a reference has tags, and from 3.15 an index or a null lies above what is awaited.
static uint64_t find_top_of_stack(const struct python_objects *objects, uint64_t coroutine) {
  enum { TAGS = 3 };
  uint64_t frame = coroutine + objects->layout->coroutine_frame;
  uint64_t top = python_word(objects, frame + objects->layout->frame_stack_top);
  if (objects->build.minor < 14)
    top = frame + objects->build.layout.frame_bytes + 8 * (top & 0xffff);
  uint64_t reference = python_word(objects, top - 8);
  if (objects->build.minor >= 15 && ((reference & TAGS) == TAGS || reference <= TAGS))
    reference = python_word(objects, top - 16);
  return reference & ~(uint64_t)TAGS;
}

// The coroutine or generator that one awaits, or zero for anything else, such as a future.
static uint64_t find_awaited(struct listing *listing, uint64_t coroutine) {
  const struct python_objects *objects = &listing->objects;
  // Before 3.13 a generator that has yielded looks like one that awaits.
  if (state_of(objects, coroutine) != objects->layout->state_awaiting ||
      (objects->build.minor < 13 && python_is_a(objects, coroutine, "generator")))
    return 0;
  uint64_t awaited = find_top_of_stack(objects, coroutine);
  if (is_coroutine(listing, awaited) || python_is_a(objects, awaited, "generator")) return awaited;
  bool is_wrapper = python_is_a(objects, awaited, "coroutine_wrapper") ||
                    python_is_a(objects, awaited, "async_generator_asend");
  return is_wrapper ? python_first_field(objects, awaited) : 0;
}

// Its count of references changes without any step of its own.
static bool is_unchanged(const struct python_objects *objects, uint64_t coroutine) {
  uint8_t before[MAX_COROUTINE_BYTES], now[MAX_COROUTINE_BYTES];
  const struct python_object_layout *layout = objects->layout;
  uint64_t start = coroutine + layout->head_bytes;
  size_t bytes = layout->coroutine_frame + objects->build.layout.frame_bytes - layout->head_bytes;
  return bytes <= sizeof now &&
         remote_memory_read(&objects->inspection->memory, start, before, bytes) &&
         objects->inspection->read_now(objects->inspection, start, now, bytes) &&
         !memcmp(before, now, bytes);
}

// In 3.11 the step goes on to look for the call of the loop that ran the frame, and finds none.
static bool add_frame(struct listing *listing, uint64_t coroutine, uint64_t *key) {
  struct python_walk *walk = &listing->walk;
  uint64_t old_bytes = walk->chain_bytes;
  if (old_bytes > PYTHON_CHAIN_BYTES - 4 * sizeof(struct python_record)) return false;
  walk->frame = coroutine + listing->objects.layout->coroutine_frame;
  python_take_frame(walk);
  const struct python_record *last = (const struct python_record *)end_of_chain(walk) - 1;
  *key = hash_mix(*key ^ last->value) + (uint32_t)last->number;
  return walk->chain_bytes > old_bytes && last->kind == PYTHON_FRAME;
}

// False if the task has changed since its pages were read.
static bool take_task(struct listing *listing, uint64_t task) {
  const struct python_objects *objects = &listing->objects;
  struct python_walk *walk = &listing->walk;
  uint64_t chain[MAX_AWAITS] = {find_coroutine(listing, task)}, key = 0;
  int8_t state = state_of(objects, *chain);
  bool is_new = state == objects->layout->state_created, is_true = true;
  if (!*chain || (!is_new && state != objects->layout->state_awaiting)) return true;
  size_t depth = 1;
  while (depth < MAX_AWAITS && (chain[depth] = find_awaited(listing, chain[depth - 1]))) depth++;
  if (depth == MAX_AWAITS) return true;
  python_walk_begin(walk);
  for (size_t i = depth; is_true && i--;) is_true = add_frame(listing, chain[i], &key);
  for (size_t i = 0; is_true && i < depth; i++) is_true = is_unchanged(objects, chain[i]);
  walk->epoch += !is_true;  // The chain may have described code.
  python_add_record(walk, PYTHON_ENTRY, 0, 0);
  if (is_true)
    inspection_add_task(objects->inspection, key,
                        (struct task_record){.bytes = walk->chain_bytes, .is_runnable = is_new},
                        walk->chain);
  return is_true;
}

// In the order of their addresses, neighbours share the pages that were read.
void python_tasks_list(struct inspection *inspection) {
  AUTO_FREE struct listing *listing = calloc(1, sizeof *listing);
  if (!listing || !python_objects_open(&listing->objects, inspection) ||
      !listing->objects.layout->coroutine_frame)
    return;
  listing->walk.build = listing->objects.build;
  bool has_lists = listing->objects.layout->thread_tasks;
  (has_lists ? find_in_lists : find_in_set)(listing);
  VECTOR_SORT(&listing->tasks, vector_compare_words);
  VECTOR_EACH (each, &listing->tasks) {
    uint64_t task = has_lists ? *each : python_first_field(&listing->objects, *each);
    if (take_task(listing, task)) continue;
    remote_memory_forget(&inspection->memory);
    take_task(listing, task);
  }
  VECTOR_FREE(&listing->tasks);
}
