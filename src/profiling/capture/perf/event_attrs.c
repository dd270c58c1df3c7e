#include "src/profiling/capture/perf/event_attrs.h"

#include "src/base/clock.h"
#include "src/profiling/arch/cpu.h"
#include "src/tracing/event_names.h"

enum {
  MAX_RING_BYTES = 32 * 1024 * 1024,
  RING_MS = 250,
  // A ring that holds less overflows while the scheduler keeps us waiting.
  MIN_RING_MS = 50,
  MIN_REDUCED_STACK_BYTES = 8192,
  ASSUMED_RATE = 2000,  // For a period of anything but time, whose rate nobody knows.
};

uint64_t event_attrs_samples_per_second(const struct capture_config *config) {
  if (config->frequency) return MIN(config->frequency, NS_PER_S);
  return event_spec_is_clock(config->events.items) ? NS_PER_S / config->period + 1 : ASSUMED_RATE;
}

static uint64_t bytes_for(const struct event_plan *plan, uint64_t time_ms) {
  enum { SAMPLE_BYTES = 256, CHAIN_BYTES = 1024, MIN_SAMPLES = 4 };
  uint64_t sample = SAMPLE_BYTES + plan->stack_bytes;
  if (plan->layout.sample_type & PERF_SAMPLE_CALLCHAIN)
    sample = MIN(sample + CHAIN_BYTES, MAX_RECORD_BYTES);
  return sample * MAX(event_attrs_samples_per_second(plan->config) * time_ms / 1000, MIN_SAMPLES);
}

// An inherited event counts for each thread, which is worth the work only for followers, and for a
// timer that may fall behind. A clock would also count the time that its modifiers leave out.
static bool reads_counts(const struct event_plan *plan) {
  const struct capture_config *config = plan->config;
  const struct event_spec *timebase = config->events.items;
  if (!config->tasks.threads.count || config->events.count > 1) return true;
  return plan->inherits_readings && event_spec_is_clock(timebase) && !config->poll_period_ms &&
         !timebase->attr.exclude_kernel && !timebase->attr.exclude_user &&
         (config->frequency ? NS_PER_S / config->frequency : config->period) <
             SHORT_CLOCK_PERIOD_NS;
}

// task_search.h says why a task of a running process may have two events.
static uint64_t base_sample_type(const struct event_plan *plan) {
  return BASE_SAMPLE_TYPE | (plan->config->tasks.processes.count ? PERF_SAMPLE_ID : 0);
}

static void plan_layout(struct event_plan *plan) {
  const struct capture_config *config = plan->config;
  uint64_t type =
      base_sample_type(plan) | (reads_counts(plan) ? PERF_SAMPLE_READ : PERF_SAMPLE_PERIOD);
  if (config->kernel_frames ||
      config->user_frames == PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER) {
    type |= PERF_SAMPLE_CALLCHAIN;
  }
  if (capture_config_copies_stacks(config))
    type |= PERF_SAMPLE_REGS_USER | (plan->copier ? 0 : PERF_SAMPLE_STACK_USER);
  if (plan->has_fields) type |= PERF_SAMPLE_RAW;
  if (config->needs_cgroup) type |= PERF_SAMPLE_CGROUP;
  // With its period in the sample, a software event is sampled every time, whatever the period.
  if (config->period) type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
  if (plan->copier && plan->copier->writes_samples)
    type = (type & ~(uint64_t)PERF_SAMPLE_READ) | PERF_SAMPLE_RAW;
  plan->layout.sample_type = type;
}

void event_attrs_plan(struct event_plan *plan, size_t cpu_count, uint64_t lockable_bytes) {
  const struct capture_config *config = plan->config;
  size_t page = getpagesize();
  plan_layout(plan);
  plan->stack_bytes = plan->layout.sample_type & PERF_SAMPLE_STACK_USER
                          ? MIN(roundup(config->stack_bytes, 8) ?: MAX_STACK_BYTES, MAX_STACK_BYTES)
                          : 0;
  plan->has_reduced_stack = false;
  if (config->poll_period_ms) return;
  if (config->ring_pages && !plan->copier) {
    plan->ring_bytes = MAX((size_t)config->ring_pages * CONFIG_PAGE_BYTES, page);
  } else {
    uint64_t each = MIN(lockable_bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * page / 32) / cpu_count;
    uint64_t wanted =
        plan->copier ? plan->copier->ring_bytes : MIN(bytes_for(plan, RING_MS), MAX_RING_BYTES);
    plan->ring_bytes = MIN_RING_BYTES;
    while (plan->ring_bytes < wanted &&
           2 * plan->ring_bytes + CHANGES_RING_BYTES + 2 * page <= each) {
      plan->ring_bytes *= 2;
    }
  }
  // Shorter copies cut the deepest stacks, with a marker. That is better than losing any sample.
  uint64_t must_hold_ms =
      config->ring_pages || plan->ring_bytes == MAX_RING_BYTES ? 0 : MIN_RING_MS;
  while (!config->stack_bytes && plan->stack_bytes > MIN_REDUCED_STACK_BYTES &&
         bytes_for(plan, must_hold_ms) > plan->ring_bytes) {
    plan->stack_bytes = roundup(plan->stack_bytes, MIN_REDUCED_STACK_BYTES) / 2;
    plan->has_reduced_stack = true;
  }
}

// At a low rate the wake-ups are most of our cost, so a ring that the tick can keep up with leaves
// the reading to that.
size_t event_attrs_wake_bytes(const struct event_plan *plan) {
  bool is_roomy =
      plan->config->frequency &&
      bytes_for(plan, MAX(plan->config->read_period_ms, RING_MS / 2)) <= plan->ring_bytes / 2;
  return plan->ring_bytes / (is_roomy ? 2 : 4);
}

static struct perf_event_attr with_common_fields(const struct event_plan *plan,
                                                 struct perf_event_attr attr) {
  attr.size = sizeof attr;
  attr.use_clockid = !plan->config->poll_period_ms;
  attr.clockid = attr.use_clockid ? plan->config->clock : 0;
  attr.inherit = plan->config->tasks.threads.count > 0;
  return attr;
}

static void ask_for_samples(const struct event_plan *plan, struct perf_event_attr *attr) {
  const struct capture_config *config = plan->config;
  attr->sample_type = plan->layout.sample_type;
  attr->exclude_callchain_kernel = !config->kernel_frames;
  attr->exclude_callchain_user =
      config->user_frames != PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER;
  attr->sample_regs_user = capture_config_copies_stacks(config) ? cpu.perf_registers : 0;
  attr->sample_stack_user = plan->stack_bytes;
}

struct perf_event_attr event_attrs_for_counting(const struct event_plan *plan, size_t index) {
  const struct capture_config *config = plan->config;
  struct perf_event_attr attr = with_common_fields(plan, config->events.items[index].attr);
  if (index) return attr;
  attr.disabled = true;
  attr.enable_on_exec = plan->config->tasks.starts_at_exec;
  attr.read_format = plan->layout.read_format;
  if (config->poll_period_ms) return attr;
  attr.freq = config->frequency > 0;
  attr.sample_period = config->frequency ?: config->period;
  attr.sample_type = base_sample_type(plan);
  attr.sample_id_all = true;
  attr.context_switch = config->off_cpu && !plan->copier;
  if (config->off_cpu && plan->copier) attr.config = PERF_COUNT_SW_DUMMY;  // It has its own hooks.
  if (!plan->copier || !plan->copier->writes_samples) ask_for_samples(plan, &attr);
  return attr;
}

static struct perf_event_attr dummy(const struct event_plan *plan) {
  return with_common_fields(plan, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                           .config = PERF_COUNT_SW_DUMMY,
                                                           .sample_type = base_sample_type(plan),
                                                           .sample_id_all = true,
                                                           .disabled = true,
                                                           .exclude_kernel = true,
                                                           .exclude_hv = true});
}

struct perf_event_attr event_attrs_for_changes(const struct event_plan *plan) {
  struct perf_event_attr attr = dummy(plan);
  attr.enable_on_exec = plan->config->tasks.starts_at_exec;
  attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = true;
  attr.read_format = plan->layout.read_format & PERF_FORMAT_LOST;
  attr.ksymbol = plan->config->kernel_frames;
  return attr;
}

struct perf_event_attr event_attrs_for_copier(const struct event_plan *plan, bool is_for_receipts) {
  struct perf_event_attr attr = dummy(plan);
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.sample_type |= PERF_SAMPLE_RAW;
  attr.sample_period = 1;
  attr.read_format = plan->layout.read_format & PERF_FORMAT_LOST;
  attr.inherit = attr.disabled = false;
  if (is_for_receipts && plan->copier->writes_samples) ask_for_samples(plan, &attr);
  return attr;
}

struct perf_event_attr event_attrs_for_ring(const struct event_plan *plan, uint32_t wake_bytes) {
  struct perf_event_attr attr = dummy(plan);
  attr.inherit = false;
  attr.watermark = true;
  attr.wakeup_watermark = wake_bytes;
  return attr;
}
