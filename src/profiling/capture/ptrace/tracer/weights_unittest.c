#include "src/profiling/capture/ptrace/tracer/weights.h"

#include "test/unit/unit.h"

static struct tracer tracer = {.settings.period_ns = NS_PER_MS};
static struct traced_process process;

static uint32_t take(struct traced_thread *thread, uint64_t ran_ns, enum meeting meeting,
                     bool is_in_call) {
  struct reported_sample sample = {.is_in_call = is_in_call};
  thread->owed.cpu_ns += (int64_t)ran_ns;
  weights_take(&tracer, thread, &(struct proc_stat){0}, meeting, &sample);
  return sample.running_periods;
}

TEST(samples_add_up_to_the_cpu_time_however_uneven_they_are) {
  struct traced_thread thread = {.process = &process};
  uint64_t periods = 0, ran_ns = 0;
  for (uint64_t i = 0; i < 1000; i++) {
    uint64_t step_ns = hash_mix(i) % (3 * NS_PER_MS);
    ran_ns += step_ns;
    periods += take(&thread, step_ns, MET_EXACTLY, i % 2);
  }
  assert_in_range(periods, ran_ns / NS_PER_MS, ran_ns / NS_PER_MS + 3);
}

TEST(stops_in_calls_get_no_more_than_the_kernel_has_counted_and_user_code_gets_the_rest) {
  struct traced_thread thread = {.process = &process};
  uint64_t in_calls = 0;
  for (int i = 0; i < 100; i++) in_calls += take(&thread, NS_PER_MS, MET_ON_OTHER_CPU, true);
  assert_int_equal(in_calls, COUNT_STEP_NS / NS_PER_MS);
  assert_in_range(in_calls + take(&thread, 0, MET_ON_OTHER_CPU, false), 100, 101);
}
