#include "src/profiling/perf/wait_stacks.h"

enum { MAX_KEPT = 4096 };

struct reading {
  const struct frame_table *table;
  struct frame_stack rest;
  struct buffer path;
};

static const char *text_of(const struct frame_table *table, uint32_t id) {
  return id ? (const char *)frame_table_string(table, id)->bytes : "";
}

// Paths are as reports have them, with a slash before those that are no file's.
static bool next_frame(void *context, struct named_frame *named) {
  struct reading *reading = context;
  if (!reading->rest.depth) return false;
  const struct frame_table *table = reading->table;
  const struct frame *frame = frame_table_frame(table, reading->rest.frames[--reading->rest.depth]);
  const char *path = text_of(table, frame_table_mapping(table, frame->mapping)->path);
  const char *name = text_of(table, frame->name);
  if (*path != '/') path = buffer_format(&reading->path, "/%s", path);
  *named = (struct named_frame){name,
                                text_of(table, frame->file),
                                frame->line,
                                text_last_path_part(path),
                                !*name,
                                path,
                                role_is_language(frame->role),
                                frame->role == ROLE_RUNTIME};
  return true;
}

static size_t count_hook_frames(const struct frame_table *table, struct frame_stack stack) {
  enum { MOST_FRAMES = 8 };
  struct reading reading = {table, .rest = stack};
  struct named_frame frame;
  size_t count = 0;
  for (size_t i = 1; i <= MOST_FRAMES && next_frame(&reading, &frame); i++) {
    if (strcmp(frame.path, "/kernel") != 0) break;
    if (names_match(frame.function, PATTERNS("^bpf_trace_run", "^__bpf_trace_", "^__traceiter_")))
      count = i;
  }
  buffer_deinit(&reading.path);
  return count < stack.depth ? count : 0;
}

static void release_all(struct wait_stacks *stacks) {
  struct wait_stack *stack;
  HASH_MAP_EACH (stack, &stacks->by_hash) wait_stacks_release(stacks, stack);
  hash_map_deinit(&stacks->by_hash);
}

struct wait_stack *wait_stacks_hold(struct wait_stacks *stacks, struct frame_stack stack,
                                    bool is_task) {
  if (!stack.depth) return NULL;
  stack.depth -= count_hook_frames(stacks->table, stack);
  size_t bytes = stack.depth * sizeof *stack.frames;
  uint64_t hash = hash_bytes(stack.frames, bytes);
  struct wait_stack *known = hash_map_get(&stacks->by_hash, hash);
  if (known && known->stack.depth == stack.depth && !memcmp(known->frames, stack.frames, bytes))
    return known->references++, known;
  struct wait_stack *made = malloc(sizeof *made + bytes);
  if (!made) return NULL;
  struct reading reading = {stacks->table, .rest = stack};
  *made = (struct wait_stack){1,
                              {made->frames, stack.depth, .end = stack.end},
                              wait_signs_find(next_frame, &reading, is_task)};
  buffer_deinit(&reading.path);
  for (size_t i = 0; i < stack.depth; i++)
    made->frames[i] = interner_retain(&stacks->table->frames, stack.frames[i]);
  if (stacks->by_hash.count == MAX_KEPT) release_all(stacks);
  made->references += !known && hash_map_put(&stacks->by_hash, hash, made);
  return made;
}

void wait_stacks_release(struct wait_stacks *stacks, struct wait_stack *stack) {
  if (!stack || --stack->references) return;
  for (size_t i = 0; i < stack->stack.depth; i++)
    frame_table_release(stacks->table, stack->frames[i]);
  free(stack);
}

void wait_stacks_deinit(struct wait_stacks *stacks) { release_all(stacks); }
