#include "src/report/analysis/places.h"

#include <fnmatch.h>

#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/runtimes/runtimes.h"

struct judged_frame {
  struct place_frame frame;
  uint8_t owner;
  bool is_in_c_library, is_in_kernel, is_marker, runs_task, is_language, is_unnamed, is_launcher;
  bool may_be_wrapper;  // False for a language's function, and for one that the user has claimed.
  bool is_innermost;    // Of its location.
  // Its name is looked at only for a kind of place that has wrappers.
  enum { NOT_LOOKED_AT, WRAPS_NOTHING, WRAPS_ALLOCATOR, WRAPS_WAIT } wrapping;
};

void places_init(struct places *places, const struct profile *profile, const struct view *view) {
  *places = (struct places){
      profile, view,
      .starts = calloc(profile->locations.ids.highest + (size_t)1, sizeof(uint32_t))};
  places->is_out_of_memory = !frame_owners_init(&places->owners, profile, view) || !places->starts;
}

void places_deinit(struct places *places) {
  free(places->starts);
  interner_deinit(&places->texts);
  frame_owners_deinit(&places->owners);
  hash_map_deinit(&places->starts_by_key);
  VECTOR_FREE(&places->judged);
  VECTOR_FREE(&places->stack);
  VECTOR_FREE(&places->locations);
  for (size_t i = 0; i < COUNT_OF(places->scratch); i++) buffer_deinit(&places->scratch[i]);
}

static uint32_t add_text(struct places *places, const char *text) {
  uint32_t id = *text ? interner_keep(&places->texts, text, strlen(text)) : 0;
  places->is_out_of_memory |= *text && !id;
  return id;
}

static bool runs_task(const struct named_frame *frame) {
  RUNTIMES_EACH (runtime)
    if (runtime->names->runs_task && runtime->names->runs_task(frame)) return true;
  return false;
}

static void judge_location(struct places *places, uint32_t location) {
  uint64_t key = view_location_key(places->profile, location);
  if ((places->starts[location] = hash_map_get_id(&places->starts_by_key, key))) return;
  places->starts[location] = places->judged.count + 1;
  places->is_out_of_memory |=
      key && !hash_map_put_id(&places->starts_by_key, key, places->starts[location]);
  for (size_t i = 0, count = view_frame_count(places->view, places->profile, location); i < count;
       i++) {
    struct named_frame frame = view_frame_at(places->profile, location, i, places->scratch);
    const char *name = frame_plain_name(frame.function, frame.module, places->scratch + 1);
    struct judged_frame judged = {
        {add_text(places, name), add_text(places, frame.file), frame.line},
        frame_owners_judge(&places->owners, &frame),
        frame_is_in_c_library(&frame),
        !strcmp(frame.path, "/kernel"),
        !strcmp(frame.module, "[tperf]"),
        places->profile->has_language_frames && runs_task(&frame),
        frame.is_language,
        frame.is_unnamed,
        frame.is_language && *frame.function == '<' &&
            !fnmatch("*/bin/!(*[./]*)", frame.file, FNM_EXTMATCH),
        !frame.is_language && !frame_owners_claim_function(&places->owners, &frame),
        .is_innermost = i + 1 == count};
    places->is_out_of_memory |= !VECTOR_PUSH(&places->judged, judged);
  }
}

// Whether the stack has a frame so far from its innermost. The judged frames may move.
static bool reaches(struct places *places, size_t index) {
  while (index >= places->stack.count && places->locations.count && !places->is_out_of_memory) {
    uint32_t location = places->locations.items[--places->locations.count];
    if (!places->starts[location]) judge_location(places, location);
    if (places->is_out_of_memory) return false;
    uint32_t first = places->starts[location] - 1, end = first;
    while (!places->judged.items[end++].is_innermost) continue;
    while (end > first) places->is_out_of_memory |= !VECTOR_PUSH(&places->stack, --end);
  }
  return index < places->stack.count;
}

static bool start_stack(struct places *places, uint32_t stack) {
  places->is_out_of_memory |= !view_stack(places->view, places->profile, stack, &places->locations);
  places->stack.count = 0;
  return reaches(places, 0);
}

static struct judged_frame *frame_at(const struct places *places, size_t index) {
  return &places->judged.items[places->stack.items[index]];
}

// By the function's own name, and not its class's. Such a word must end there: run_allocator_test
// and small_allocations are no wrappers.
bool places_wraps_allocator(const char *base_name) {
  const char *scope = strrchr(base_name, ':');
  return !fnmatch(
             "@(*@(malloc|calloc|realloc|strdup|strndup|memdup|_alloc)?(_*|[0-9]*|n)|operator "
             "new*|?(x|z)alloc|mmap?(64)|mremap|?(s)brk)",
             scope ? scope + 1 : base_name, FNM_EXTMATCH | FNM_CASEFOLD) ||
         (scope && !strcmp(scope, ":allocate"));
}

static bool is_wrapper(struct places *places, struct judged_frame *frame, enum place_kind kind) {
  if (kind == PLACE_OF_WORK || !frame->may_be_wrapper) return false;
  if (frame->wrapping == NOT_LOOKED_AT) {
    const char *base =
        short_name(places_text(places, frame->frame.function), NAME_BASE, places->scratch + 2);
    frame->wrapping = places_wraps_allocator(base)    ? WRAPS_ALLOCATOR
                      : wait_signs_is_primitive(base) ? WRAPS_WAIT
                                                      : WRAPS_NOTHING;
  }
  return frame->wrapping == (kind == PLACE_OF_WAIT ? WRAPS_WAIT : WRAPS_ALLOCATOR);
}

// In a stripped program, a named caller nearby says more than an address does.
static bool has_named_caller(struct places *places, size_t index) {
  enum { REACH = 2 };
  for (size_t i = index + 1; i <= index + REACH && reaches(places, i); i++) {
    const struct judged_frame *caller = frame_at(places, i);
    if (!caller->is_unnamed)
      return caller->owner && strcmp(places_text(places, caller->frame.function), "main") != 0;
  }
  return false;
}

static bool is_skipped(struct places *places, size_t index, enum place_kind kind) {
  if (kind == PLACE_OF_WAIT && frame_at(places, index)->is_unnamed)
    return has_named_caller(places, index);
  return frame_at(places, index)->is_in_kernel || is_wrapper(places, frame_at(places, index), kind);
}

// Every wait ends in the C library, and all of a server's start in its script. So for waits those
// count least.
enum { RANKS_PER_OWNER = 3 };
static int rank_of(const struct judged_frame *frame, enum place_kind kind) {
  if (kind != PLACE_OF_WAIT) return frame->owner * RANKS_PER_OWNER;
  if (frame->owner && !frame->is_launcher) return frame->owner * RANKS_PER_OWNER;
  return frame->is_language ? 2 : !frame->is_in_c_library && !frame->is_marker;
}

// The innermost of the frames that are most likely the user's, or else the outermost.
static size_t find_user_frame(struct places *places, enum place_kind kind) {
  size_t best = 0, index = 0;
  int best_rank = -1;
  for (; best_rank < OWNER_USER * RANKS_PER_OWNER && reaches(places, index); index++) {
    int rank = rank_of(frame_at(places, index), kind);
    if (rank <= best_rank || is_skipped(places, index, kind)) continue;
    best_rank = rank;
    best = index;
  }
  return best_rank < 0 ? index - 1 : best;
}

// The outermost of the C library's, or else the one that the user's frame calls.
static uint32_t find_call(const struct places *places, size_t user_frame, enum place_kind kind) {
  for (size_t i = user_frame; kind == PLACE_OF_WAIT && i-- && !frame_at(places, i)->is_in_kernel;)
    if (frame_at(places, i)->is_in_c_library) return frame_at(places, i)->frame.function;
  return user_frame ? frame_at(places, user_frame - 1)->frame.function : 0;
}

struct place places_find(struct places *places, uint32_t stack, enum place_kind kind,
                         size_t max_frames) {
  if (!start_stack(places, stack)) return (struct place){0};
  size_t user_frame = find_user_frame(places, kind), count = 1;
  struct place place = {{frame_at(places, user_frame)->frame},
                        find_call(places, user_frame, kind),
                        frame_at(places, user_frame)->owner};
  for (size_t i = user_frame + 1; count < max_frames && reaches(places, i); i++) {
    if (!place.owner || (frame_at(places, i)->owner && !is_skipped(places, i, kind)))
      place.frames[count++] = frame_at(places, i)->frame;
  }
  return place;
}

bool places_is_in_task(struct places *places, uint32_t stack) {
  if (!places->profile->has_language_frames || !start_stack(places, stack)) return false;
  for (size_t i = 0; reaches(places, i); i++)
    if (frame_at(places, i)->runs_task) return true;
  return false;
}
