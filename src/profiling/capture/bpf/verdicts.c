#include "src/profiling/capture/bpf/verdicts.h"

#include "src/base/macros.h"

static void set(struct verdicts *verdicts, uint64_t identity, uint32_t verdict) {
  __u64 *home = &verdicts->slots[verdict_home_slot(identity)];
  __u64 *other = &verdicts->slots[verdict_home_slot(identity) ^ 1], *slot = home;
  if ((*other & ~VERDICT_MASK) == identity ||
      (*home && (*home & ~VERDICT_MASK) != identity && (!*other || verdicts->evictions++ % 2)))
    slot = other;
  // Even a write that changes nothing would take the line out of the other CPUs' caches.
  if (*slot != (identity | verdict)) __atomic_store_n(slot, identity | verdict, __ATOMIC_RELAXED);
}

void verdicts_set_out(struct verdicts *verdicts, uint64_t identity) {
  set(verdicts, identity, VERDICT_OUT);
}

void verdicts_set_in(struct verdicts *verdicts, uint64_t identity) {
  uint32_t verdict = verdict_find(verdicts->slots, identity);
  if (!verdict || verdict == VERDICT_OUT) set(verdicts, identity, INITIAL_COPY_STEPS);
}

void verdicts_forget_those_out(struct verdicts *verdicts) {
  for (__u64 *slot = verdicts->slots; slot < verdicts->slots + VERDICT_SLOTS; slot++)
    if ((*slot & VERDICT_MASK) == VERDICT_OUT) __atomic_store_n(slot, 0, __ATOMIC_RELAXED);
}

static struct walk_history *history_of(struct verdicts *verdicts, pid_t pid) {
  return &verdicts->histories[(uint32_t)pid % COUNT_OF(verdicts->histories)];
}

void verdicts_track_copy_size(struct verdicts *verdicts, pid_t pid, uint64_t identity) {
  struct walk_history *history = history_of(verdicts, pid);
  if (history->identity != identity) *history = (struct walk_history){pid, .identity = identity};
}

// A walk that is cut gets the process the longest copy at once. After a series that were not,
// it gets twice what the deepest has needed, or what was too short, so that a rare deep stack is
// not cut each time.
void verdicts_adapt_copy_size(struct verdicts *verdicts, pid_t pid, uint32_t bytes, bool was_cut) {
  enum { ENOUGH_WALKS = 32, SPARE_STEPS = 2 };
  struct walk_history *history = history_of(verdicts, pid);
  if (history->pid != pid || verdict_find(verdicts->slots, history->identity) == VERDICT_OUT)
    return;
  uint32_t most_steps = howmany(verdicts->max_copy_bytes, COPY_STEP_BYTES);
  history->is_never_whole |= was_cut && bytes >= verdicts->max_copy_bytes;
  if (was_cut && !history->is_never_whole) {
    history->walks = 0;
    history->longest_cut_bytes = MAX(history->longest_cut_bytes, bytes);
    return set(verdicts, history->identity, most_steps);
  }
  if (!was_cut) history->deepest_bytes = MAX(history->deepest_bytes, bytes);
  history->walks += history->walks < ENOUGH_WALKS;
  if (history->walks == ENOUGH_WALKS) {
    uint32_t needed =
        MAX(history->deepest_bytes, history->is_never_whole ? 0 : history->longest_cut_bytes);
    set(verdicts, history->identity, MIN(needed / (COPY_STEP_BYTES / 2) + SPARE_STEPS, most_steps));
  }
}
