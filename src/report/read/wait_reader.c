#include "src/report/read/wait_reader.h"

#include "src/base/clock.h"
#include "src/profiling/waits/wait_verdict.h"
#include "src/report/model/view.h"

enum { USUAL_SPANS = 256, MAX_RECENT = 256 };
#define SHORTEST_SPAN_NS (NS_PER_MS / 10)

// So much of a wait as is in the range.
struct last_wait {
  uint64_t ended_at_ns;  // On the trace's own clock.
  uint64_t length_ns;
  uint32_t stack;
  uint32_t part;
  uint64_t start_ns;
};

struct recent_sample {
  uint64_t time_ns;
  uint32_t stack;
};

struct history {
  struct last_wait last_wait;
  uint32_t last_shared_stack;  // Of its last wait that stood for several.
  uint32_t waker_stack, waker_thread;
  // Its running samples since its last wait. Once there are many, most are skipped.
  VECTOR(struct recent_sample) recent;
  uint32_t skips, skipped;
  struct slow_span open_stretch;  // The capture by stopping tells of one while it goes on.
};

void wait_reader_reset(struct wait_reader *reader) {
  struct history *history;
  HASH_MAP_EACH (history, &reader->threads) VECTOR_FREE(&history->recent);
  hash_map_free_all(&reader->threads);
  hash_map_deinit(&reader->reasons);
}

// Null when out of memory.
static struct history *history_of(struct wait_reader *reader, struct profile *profile,
                                  uint32_t tid) {
  struct history *history = hash_map_get(&reader->threads, tid);
  if (!history) hash_map_put_copy(&reader->threads, tid, &(struct history){0}, sizeof *history);
  history = history ?: hash_map_get(&reader->threads, tid);
  profile->is_out_of_memory |= !history;
  return history;
}

enum wait_reason wait_reader_guess_reason(struct wait_reader *reader, struct profile *profile,
                                          uint32_t stack) {
  enum wait_reason reason = stack ? hash_map_get_id(&reader->reasons, stack) : REASON_OTHER;
  if (reason) return reason;
  struct wait_signs signs = view_find_signs(profile, stack, false);
  reason = wait_verdict((struct wait_facts){0}, &signs, &(struct wait_ending){0});
  profile->is_out_of_memory |= !hash_map_put_id(&reader->reasons, stack, reason);
  return reason;
}

void wait_reader_take_waker(struct wait_reader *reader, struct profile *profile,
                            const struct wait_sample *sample) {
  struct history *history = history_of(reader, profile, sample->own.woken_tid);
  if (!history) return;
  history->waker_stack = sample->key.stack;
  history->waker_thread = sample->key.thread;
}

static int compare_longest_first(const void *left, const void *right) {
  return COMPARE(((const struct slow_span *)right)->length_ns,
                 ((const struct slow_span *)left)->length_ns);
}

static bool is_long(const struct slow_spans *spans, uint64_t length_ns) {
  return length_ns > MAX(spans->least_ns, SHORTEST_SPAN_NS);
}

static void keep_span(const struct wait_reader *reader, struct profile *profile,
                      struct slow_spans *spans, struct slow_span span) {
  size_t most = reader->most_spans ?: USUAL_SPANS;
  profile->is_out_of_memory |= !VECTOR_PUSH(&spans->list, span);
  if (spans->list.count < 2 * most) return;
  VECTOR_SORT(&spans->list, compare_longest_first);
  spans->list.count = most;
  spans->least_ns = spans->list.items[most - 1].length_ns;
}

static void end_stretch(struct wait_reader *reader, struct profile *profile,
                        struct history *history, struct slow_span stretch) {
  if (is_long(&profile->stretches, stretch.length_ns)) {
    size_t first = 0, end = history->recent.count;
    while (first < end && history->recent.items[first].time_ns < stretch.start_ns) first++;
    for (size_t i = 0, count = MIN(end - first, SPAN_STACKS); i < count; i++)
      stretch.stacks[i] =
          history->recent.items[first + (2 * i + 1) * (end - first) / (2 * count)].stack;
    stretch.key.reason = REASON_RUNNING;
    keep_span(reader, profile, &profile->stretches, stretch);
  }
  history->recent.count = history->skips = history->skipped = 0;
  history->open_stretch.length_ns = 0;
}

static void add_recent(struct profile *profile, struct history *history,
                       struct recent_sample sample) {
  if (history->skipped++ < history->skips) return;
  history->skipped = 0;
  if (history->recent.count == MAX_RECENT) {
    history->recent.count /= 2;
    for (size_t i = 0; i < history->recent.count; i++)
      history->recent.items[i] = history->recent.items[2 * i];
    history->skips = 2 * history->skips + 1;
  }
  profile->is_out_of_memory |= !VECTOR_PUSH(&history->recent, sample);
}

static uint64_t before(uint64_t time_ns, uint64_t length_ns) {
  return time_ns - MIN(length_ns, time_ns);
}

void wait_reader_follow(struct wait_reader *reader, struct profile *profile,
                        const struct wait_sample *sample) {
  struct history *history = history_of(reader, profile, sample->tid);
  uint64_t awake_ns = sample->own.awake_ns;
  if (!history || (sample->key.reason == REASON_RUN_QUEUE && !awake_ns)) return;
  if (sample->key.reason) {
    uint64_t end_ns = before(sample->time_ns, sample->own.length_ns ?: sample->weight);
    struct slow_span told = {sample->key, before(end_ns, awake_ns), .length_ns = awake_ns};
    return end_stretch(reader, profile, history, awake_ns ? told : history->open_stretch);
  }
  if (awake_ns < history->open_stretch.length_ns)
    end_stretch(reader, profile, history, history->open_stretch);
  history->open_stretch =
      (struct slow_span){sample->key, before(sample->time_ns, awake_ns), .length_ns = awake_ns};
  history->open_stretch.key.stack = 0;
  add_recent(profile, history, (struct recent_sample){sample->time_ns, sample->key.stack});
}

// A rotation writes a wait that goes on, and starts it again at the same instant in the next file.
// Returns whether this is such a rest.
static bool join_wait(struct last_wait *last, struct last_wait wait, uint64_t began_at_ns) {
  bool goes_on =
      last->part != wait.part && last->stack == wait.stack && last->ended_at_ns == began_at_ns;
  wait.length_ns += goes_on ? last->length_ns : 0;
  wait.start_ns = goes_on ? last->start_ns : wait.start_ns;
  *last = wait;
  return goes_on;
}

// The span of the last file's part gives way.
static void keep_wait(struct wait_reader *reader, struct profile *profile, struct profile_key key,
                      const struct last_wait *wait, bool goes_on) {
  struct slow_spans *spans = &profile->long_waits;
  if (key.reason == REASON_IDLE || !is_long(spans, wait->length_ns)) return;
  for (size_t i = 0; goes_on && i < spans->list.count; i++) {
    const struct slow_span *span = &spans->list.items[i];
    if (span->start_ns == wait->start_ns && span->key.thread == key.thread)
      spans->list.items[i] = spans->list.items[--spans->list.count];
  }
  keep_span(reader, profile, spans,
            (struct slow_span){key, wait->start_ns, .length_ns = wait->length_ns});
}

static void count_unseen(struct history *history, struct profile_total *total,
                         const struct own_fields *own) {
  total->has_uncounted |= own->has_count && !own->wait_count;
  if (own->wait_count <= 1) return;
  total->unseen_waits += own->wait_count - 1;
  if (own->length_ns) return;  // It was chosen fairly.
  total->shared_samples++;
  total->doubtful_samples +=
      history->last_shared_stack && history->last_shared_stack != total->key.stack;
  history->last_shared_stack = total->key.stack;
}

static void add_waking(struct profile *profile, const struct history *history, uint32_t total,
                       enum waker_kind kind, uint64_t weight) {
  if (kind == WAKER_THREAD && !history->waker_stack) kind = WAKER_UNSEEN;
  struct waking_key key = {total, .kind = kind};
  if (kind == WAKER_THREAD)
    key = (struct waking_key){total, kind, history->waker_stack, history->waker_thread};
  profile_add_waking(profile, key, weight);
}

void wait_reader_take_part(struct wait_reader *reader, struct profile *profile,
                           const struct wait_sample *sample, uint32_t id, uint64_t weight) {
  struct history *history = history_of(reader, profile, sample->tid);
  struct profile_total *total = &profile->totals.items[id - 1];
  const struct own_fields *own = &sample->own;
  if (!history) return;
  bool is_tail = total->key.reason != sample->key.reason;
  bool is_estimate = own->has_count && !own->length_ns;
  uint64_t began_ago_ns = is_tail ? own->queued_ns : own->length_ns ?: sample->weight;
  struct last_wait wait = {sample->timestamp, MIN(weight, own->length_ns ?: weight),
                           total->key.stack, reader->part, before(sample->time_ns, began_ago_ns)};
  bool goes_on = false;
  if (is_tail) {
    total->unseen_waits += own->wait_count ?: 1;
  } else {
    goes_on = join_wait(&history->last_wait, wait, sample->timestamp - sample->weight);
    wait = history->last_wait;
    total->continued += goes_on;
    count_unseen(history, total, own);
  }
  if (wait.length_ns >= total->longest) total->is_longest_estimate = is_estimate;
  total->longest = MAX(total->longest, wait.length_ns);
  if (!is_estimate) keep_wait(reader, profile, total->key, &wait, goes_on);
  if (total->key.reason == REASON_RUN_QUEUE) return;
  add_waking(profile, history, id, own->waker, weight);
  history->waker_stack = 0;
}
