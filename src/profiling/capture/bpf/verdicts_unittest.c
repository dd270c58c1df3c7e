#include "src/profiling/capture/bpf/verdicts.h"

#include "test/unit/unit.h"

enum { PID = 7 };

static __u64 slots[VERDICT_SLOTS];

static struct verdicts fresh(void) {
  memset(slots, 0, sizeof slots);
  return (struct verdicts){slots, .max_copy_bytes = MIB};
}

static uint64_t identity_of(uint64_t number) { return hash_mix(number + 1) & ~VERDICT_MASK; }

TEST(no_process_gets_the_verdict_of_another) {
  struct verdicts verdicts = fresh();
  for (uint64_t i = 0; i < 100000; i++) {
    (i % 2 ? verdicts_set_out : verdicts_set_in)(&verdicts, identity_of(i));
    assert_int_equal(verdict_find(slots, identity_of(i)), i % 2 ? VERDICT_OUT : INITIAL_COPY_STEPS);
    assert_int_equal(verdict_find(slots, identity_of(i + 1)), 0);
    assert_int_not_equal(verdict_find(slots, identity_of(i / 4 * 2)), VERDICT_OUT);
  }
}

TEST(forgetting_keeps_those_in_scope) {
  struct verdicts verdicts = fresh();
  verdicts_set_in(&verdicts, identity_of(1));
  verdicts_set_out(&verdicts, identity_of(2));
  verdicts_forget_those_out(&verdicts);
  assert_int_equal(verdict_find(slots, identity_of(1)), INITIAL_COPY_STEPS);
  assert_int_equal(verdict_find(slots, identity_of(2)), 0);
}

static size_t copy_size_after(struct verdicts *verdicts, int walks, uint32_t bytes, bool was_cut) {
  verdicts_set_in(verdicts, identity_of(1));
  verdicts_track_copy_size(verdicts, PID, identity_of(1));
  while (walks--) verdicts_adapt_copy_size(verdicts, PID, bytes, was_cut);
  return (size_t)verdict_find(slots, identity_of(1)) * COPY_STEP_BYTES;
}

TEST(the_copy_size_follows_the_deepest_walk) {
  struct verdicts verdicts = fresh();
  assert_in_range(copy_size_after(&verdicts, 100, 1000, false), 2000, 16 * KIB);
  assert_int_equal(copy_size_after(&verdicts, 1, 64 * KIB, true), MIB);
  assert_in_range(copy_size_after(&verdicts, 100, 300 * KIB, false), 600 * KIB, 616 * KIB);
  assert_in_range(copy_size_after(&verdicts, 100, 1000, false), 600 * KIB, 616 * KIB);
}

TEST(a_size_that_was_too_short_does_not_come_back) {
  struct verdicts verdicts = fresh();
  size_t too_short = copy_size_after(&verdicts, 100, 1000, false);
  copy_size_after(&verdicts, 1, too_short, true);
  assert_in_range(copy_size_after(&verdicts, 100, 1000, false), 2 * too_short, 4 * too_short);
}

TEST(walks_that_no_copy_completes_do_not_keep_it_long) {
  struct verdicts verdicts = fresh();
  assert_int_equal(copy_size_after(&verdicts, 1, 256 * KIB, true), MIB);
  assert_in_range(copy_size_after(&verdicts, 100, MIB, true), 1, 16 * KIB);
  assert_in_range(copy_size_after(&verdicts, 1, 64 * KIB, true), 1, 16 * KIB);
}
