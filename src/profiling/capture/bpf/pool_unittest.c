#include "src/profiling/capture/bpf/pool.h"

#include "test/unit/unit.h"

static struct pool_plan plan_for(struct capture_config config, size_t cpus) {
  struct event_spec clock = {.attr = {.type = PERF_TYPE_SOFTWARE}};
  config.events.items = &clock;
  return pool_plan_for(&config, cpus, 64 * KIB * MIB);
}

static size_t pool_bytes(struct pool_plan plan) {
  return (size_t)plan.block_count * POOL_BLOCK_BYTES;
}

TEST(a_cpu_takes_under_4_mib_at_1_khz) {
  for (size_t cpus = 1; cpus <= 256; cpus *= 2) {
    struct pool_plan plan = plan_for((struct capture_config){.frequency = 1000}, cpus);
    assert_in_range(pool_bytes(plan) / cpus + plan.ring_bytes + CHANGES_RING_BYTES, 3 * MIB,
                    4 * MIB);
    assert_int_equal(plan.max_copy_bytes, MIB);
  }
}

TEST(the_pool_holds_three_of_the_longest_copies) {
  uint64_t seed = 1;
  for (int i = 0; i < 1000; i++) {
    struct capture_config config = {.frequency = 1 + random_below(&seed, 100000),
                                    .ring_pages = (1 << random_below(&seed, 20)) / 2,
                                    .stack_bytes = i % 2 * random_below(&seed, 8 * MIB)};
    size_t cpus = 1 + random_below(&seed, 512);
    struct pool_plan plan = plan_for(config, cpus);
    assert_in_range(pool_bytes(plan), 3 * (size_t)plan.max_copy_bytes + cpus * POOL_BLOCK_BYTES,
                    (size_t)MAX_POOL_BLOCKS * POOL_BLOCK_BYTES);
    assert_true(plan.max_copy_bytes >= (config.stack_bytes ?: SHORT_COPY_BYTES));
    assert_true(powerof2(plan.ring_bytes));
  }
}

TEST(a_small_ring_lowers_the_longest_copy) {
  struct pool_plan plan = plan_for((struct capture_config){.frequency = 1000, .ring_pages = 16}, 2);
  assert_int_equal(plan.max_copy_bytes, SHORT_COPY_BYTES);
  assert_true(pool_bytes(plan) < MIB);
}

TEST(a_size_from_the_config_takes_at_most_a_16th_more) {
  struct pool_plan plan =
      plan_for((struct capture_config){.frequency = 100, .ring_pages = 1024}, 2);
  assert_int_equal(pool_bytes(plan) / 2 + plan.ring_bytes, 4 * MIB + 4 * MIB / 16);
}
