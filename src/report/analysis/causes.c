#include "src/report/analysis/causes.h"

#include <fnmatch.h>

#include "src/profiling/runtimes/runtimes.h"
#include "src/report/analysis/frame_owner.h"
#include "src/report/model/frame_kinds.h"
#include "src/report/model/short_name.h"

struct judged_frame {
  struct cause_frame frame;
  uint8_t owner;
  bool is_in_c_library, is_in_kernel, wraps_allocator;
  uint8_t wait_kind;
  bool is_innermost;  // Of its location.
};

struct search {
  struct causes *causes;
  const struct profile *profile;
  const struct view *view;
  enum cause_kind kind;
  uint32_t *starts;               // By location: the index of its first frame plus one, or zero.
  struct hash_map starts_by_key;  // The same by view_location_key.
  VECTOR(struct judged_frame) judged;
  // A cause is near the inner end of its stack, so frames are judged from there, when needed.
  VECTOR(uint32_t) stack;    // Indexes into `judged`, the innermost first.
  view_locations locations;  // Those of the stack that are still left.
  struct frame_owners owners;
  struct buffer scratch[3];
  bool failed;
};

// The glob may be null.
static bool matches(const char *glob, const char *name) {
  return glob && !fnmatch(glob, name, FNM_EXTMATCH | FNM_CASEFOLD);
}

// By the function's own name, and not its class's. Such a word must end there: run_allocator_test
// and small_allocations are no wrappers.
static bool wraps_allocator(const char *base_name) {
  const char *scope = strrchr(base_name, ':');
  return matches(
             "@(*@(malloc|calloc|realloc|strdup|strndup|memdup|_alloc)?(_*|[0-9]*|n)|operator "
             "new*|?(x|z)alloc)",
             scope ? scope + 1 : base_name) ||
         (scope && !strcmp(scope, ":allocate"));
}

static enum wait_kind wait_kind_of(const char *base_name) {
  bool is_lock = matches(
      "*@(mutex_*(timed|clock|cond_)lock|rwlock_*lock|lll_lock_wait|mutex::lock|"
      "lock_contended|flock)*",
      base_name);
  bool is_idle = matches(
      "@(*@(cond_*wait|condvar*wait|join|sleep|epoll_*wait|sig*wait|sigsuspend|accept|"
      "barrier_wait|::park)*|?(p)poll|?(p)select|pause|wait?(4|pid|id))",
      base_name);
  RUNTIMES_EACH (runtime) {
    is_lock = is_lock || matches(runtime->names->lock_glob, base_name);
    is_idle = is_idle || matches(runtime->names->idle_glob, base_name);
  }
  return is_lock ? WAIT_FOR_LOCK : is_idle ? WAIT_IDLE : WAIT_OTHER;
}

static uint32_t add_text(struct search *search, const char *text) {
  uint32_t id = *text ? interner_keep(&search->causes->texts, text, strlen(text)) : 0;
  search->failed |= *text && !id;
  return id;
}

static void judge_location(struct search *search, uint32_t location) {
  uint64_t key = view_location_key(search->profile, location);
  if ((search->starts[location] = hash_map_get_id(&search->starts_by_key, key))) return;
  search->starts[location] = search->judged.count + 1;
  search->failed |= key && !hash_map_put_id(&search->starts_by_key, key, search->starts[location]);
  for (size_t i = 0, count = view_frame_count(search->view, search->profile, location); i < count;
       i++) {
    struct named_frame frame = view_frame_at(search->profile, location, i, search->scratch);
    const char *name = frame_plain_name(frame.function, frame.module, search->scratch + 1);
    const char *base =
        search->kind == CAUSE_OF_WORK ? "" : short_name(name, NAME_BASE, search->scratch + 2);
    bool is_skipped = search->kind == CAUSE_OF_ALLOCATION && !frame.is_language &&
                      wraps_allocator(base) &&
                      !frame_owners_claim_function(&search->owners, &frame);
    struct judged_frame judged = {
        {add_text(search, name), add_text(search, frame.file), frame.line},
        is_skipped ? OWNER_SYSTEM : frame_owners_judge(&search->owners, &frame),
        frame_is_in_c_library(&frame),
        !strcmp(frame.path, "/kernel"),
        is_skipped,
        search->kind == CAUSE_OF_WAIT ? wait_kind_of(base) : WAIT_OTHER,
        i + 1 == count};
    search->failed |= !VECTOR_PUSH(&search->judged, judged);
  }
}

// Whether the stack has a frame so far from its innermost. The judged frames may move.
static bool reaches(struct search *search, size_t index) {
  while (index >= search->stack.count && search->locations.count && !search->failed) {
    uint32_t location = search->locations.items[--search->locations.count];
    if (!search->starts[location]) judge_location(search, location);
    if (search->failed) return false;
    uint32_t first = search->starts[location] - 1, end = first;
    while (!search->judged.items[end++].is_innermost) continue;
    while (end > first) search->failed |= !VECTOR_PUSH(&search->stack, --end);
  }
  return index < search->stack.count;
}

static bool start_stack(struct search *search, uint32_t stack) {
  search->failed |= !view_stack(search->view, search->profile, stack, &search->locations);
  search->stack.count = 0;
  return reaches(search, 0);
}

static const struct judged_frame *frame_at(const struct search *search, size_t index) {
  return &search->judged.items[search->stack.items[index]];
}

// The innermost of the frames that are most likely the user's, or else the outermost.
static size_t find_user_frame(struct search *search) {
  size_t best = 0, index = 0;
  int best_owner = -1;
  for (; best_owner < OWNER_USER && reaches(search, index); index++) {
    const struct judged_frame *frame = frame_at(search, index);
    if (frame->owner <= best_owner || frame->is_in_kernel || frame->wraps_allocator) continue;
    best_owner = frame->owner;
    best = index;
  }
  return best_owner < 0 ? index - 1 : best;
}

// A wait for a lock within one on a condition is still for a lock.
static void describe_wait(const struct search *search, size_t user_frame, struct cause_key *key) {
  bool has_lock = false, is_idle = false, has_call = false;
  for (size_t i = user_frame; i-- && !frame_at(search, i)->is_in_kernel;) {
    const struct judged_frame *callee = frame_at(search, i);
    has_lock |= callee->wait_kind == WAIT_FOR_LOCK;
    is_idle |= callee->wait_kind == WAIT_IDLE;
    if (callee->is_in_c_library && !has_call) key->call = callee->frame.function;
    has_call |= callee->is_in_c_library;
  }
  key->wait_kind = has_lock ? WAIT_FOR_LOCK : is_idle ? WAIT_IDLE : WAIT_OTHER;
}

static struct cause_key key_of(struct search *search, const struct profile_total *total) {
  size_t user_frame = find_user_frame(search), count = 0;
  struct cause_key key = {.frames = {frame_at(search, user_frame)->frame}};
  if (search->kind == CAUSE_OF_ALLOCATION) {
    for (size_t i = user_frame + 1; count + 1 < MAX_CAUSE_FRAMES && reaches(search, i); i++)
      if (frame_at(search, i)->owner || !frame_at(search, user_frame)->owner)
        key.frames[++count] = frame_at(search, i)->frame;
    return key;
  }
  if (user_frame) key.call = frame_at(search, user_frame - 1)->frame.function;
  if (search->kind != CAUSE_OF_WAIT) return key;
  describe_wait(search, user_frame, &key);
  if (total->key.thread)
    key.thread =
        add_text(search, view_task_name(search->profile, total->key.thread, search->scratch));
  return key;
}

static void add_total(struct search *search, const struct profile_total *total) {
  struct causes *causes = search->causes;
  struct cause_key key = key_of(search, total);
  uint32_t id = VECTOR_RESERVE(&causes->list, causes->list.count + 1)
                    ? interner_keep(&causes->keys, &key, sizeof key)
                    : 0;
  search->failed |= !id;
  if (!id) return;
  struct cause *cause = &causes->list.items[id - 1];
  causes->list.count = MAX(causes->list.count, id);
  cause->key = key;
  cause->weight += view_weight(search->view, total);
  causes->weight += view_weight(search->view, total);
  cause->samples += total->samples - total->continued + total->unseen_waits;
  cause->has_uncounted |= total->has_uncounted;
  cause->shared_samples += total->shared_samples;
  cause->doubtful_samples += total->doubtful_samples;
  if (total->heaviest > cause->heaviest) cause->is_heaviest_estimate = total->is_heaviest_estimate;
  cause->heaviest = MAX(cause->heaviest, total->heaviest);
  for (int measure = 0; search->kind == CAUSE_OF_ALLOCATION && measure < HEAP_MEASURE_COUNT;
       measure++) {
    struct profile_key other = total->key;
    other.event = search->profile->heap_events[measure];
    cause->heap[measure] += profile_weight_at(search->profile, other);
  }
}

static int compare_heaviest_first(const void *left, const void *right) {
  const struct cause *a = left, *b = right;
  return COMPARE(b->weight, a->weight) ?: memcmp(&a->key, &b->key, sizeof a->key);
}

bool causes_find(struct causes *causes, const struct profile *profile, const struct view *view,
                 enum cause_kind kind) {
  AUTO_FREE uint32_t *starts = calloc(profile->locations.ids.highest + (size_t)1, sizeof *starts);
  struct search search = {causes, profile, view, kind, starts, .failed = !starts};
  search.failed |= !frame_owners_init(&search.owners, profile, view);
  VECTOR_EACH (total, &profile->totals) {
    if (!search.failed && view_shows(view, profile, total) && view_weight(view, total) &&
        total->key.is_waiting == (kind == CAUSE_OF_WAIT) && start_stack(&search, total->key.stack))
      add_total(&search, total);
  }
  VECTOR_SORT(&causes->list, compare_heaviest_first);
  frame_owners_deinit(&search.owners);
  hash_map_deinit(&search.starts_by_key);
  VECTOR_FREE(&search.judged);
  VECTOR_FREE(&search.stack);
  VECTOR_FREE(&search.locations);
  for (size_t i = 0; i < COUNT_OF(search.scratch); i++) buffer_deinit(&search.scratch[i]);
  return !search.failed;
}

void causes_deinit(struct causes *causes) {
  interner_deinit(&causes->texts);
  interner_deinit(&causes->keys);
  VECTOR_FREE(&causes->list);
}
