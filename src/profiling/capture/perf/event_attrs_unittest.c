#include "src/profiling/capture/perf/event_attrs.h"

#include "test/unit/unit.h"

static struct event_plan plan_for(uint64_t frequency, uint32_t ring_pages,
                                  uint64_t lockable_bytes) {
  struct capture_config config = {.frequency = frequency,
                                  .ring_pages = ring_pages,
                                  .user_frames = PB__UNWIND_MODE__UNWIND_DWARF};
  struct event_plan plan = {.config = &config};
  event_attrs_plan(&plan, 1, lockable_bytes);
  plan.config = NULL;
  return plan;
}

TEST(an_unset_ring_holds_a_quarter_of_a_second) {
  assert_int_equal(plan_for(100, 0, UINT64_MAX).ring_bytes, 2 * MIB);
  assert_int_equal(plan_for(400, 0, UINT64_MAX).ring_bytes, 8 * MIB);
  assert_int_equal(plan_for(400, 0, UINT64_MAX).stack_bytes, MAX_STACK_BYTES);
}

TEST(little_locked_memory_shortens_the_copy) {
  struct event_plan plan = plan_for(1000, 0, MIB);
  assert_true(plan.ring_bytes == 512 * KIB && plan.stack_bytes == 8 * KIB &&
              plan.has_reduced_stack);
}

TEST(a_copy_that_is_set_fits_a_record) {
  struct event_plan plan = {
      .config = &(struct capture_config){
          .frequency = 1, .stack_bytes = 65536, .user_frames = PB__UNWIND_MODE__UNWIND_DWARF}};
  event_attrs_plan(&plan, 1, UINT64_MAX);
  assert_int_equal(plan.stack_bytes, MAX_STACK_BYTES);
}

TEST(a_ring_that_is_set_stays) {
  struct event_plan plan = plan_for(10000, 256, 0);
  assert_true(plan.ring_bytes == MIB && plan.stack_bytes == MAX_STACK_BYTES);
}
