#include "src/profiling/capture/perf/event_attrs.h"

#include "src/base/clock.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/perf/stack_copier.h"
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

static uint64_t bytes_for(const struct event_set *set, uint64_t time_ms) {
  enum { SAMPLE_BYTES = 256, CHAIN_BYTES = 1024, MIN_SAMPLES = 4 };
  uint64_t sample = SAMPLE_BYTES + set->stack_bytes;
  if (set->layout.sample_type & PERF_SAMPLE_CALLCHAIN)
    sample = MIN(sample + CHAIN_BYTES, MAX_RECORD_BYTES);
  return sample * MAX(event_attrs_samples_per_second(set->config) * time_ms / 1000, MIN_SAMPLES);
}

// An inherited event counts for each thread, which is worth the work only for followers, and for a
// timer that may fall behind. A clock would also count the time that its modifiers leave out.
static bool reads_counts(const struct event_set *set) {
  const struct capture_config *config = set->config;
  const struct event_spec *timebase = config->events.items;
  if (!config->tasks.threads.count || config->events.count > 1) return true;
  return set->inherits_readings && event_spec_is_clock(timebase) && !config->poll_period_ms &&
         !timebase->attr.exclude_kernel && !timebase->attr.exclude_user &&
         (config->frequency ? NS_PER_S / config->frequency : config->period) <
             SHORT_CLOCK_PERIOD_NS;
}

// task_search.h says why a task of a running process may have two events.
static uint64_t base_sample_type(const struct event_set *set) {
  return BASE_SAMPLE_TYPE | (set->config->tasks.processes.count ? PERF_SAMPLE_ID : 0);
}

static void plan_layout(struct event_set *set) {
  const struct capture_config *config = set->config;
  uint64_t type =
      base_sample_type(set) | (reads_counts(set) ? PERF_SAMPLE_READ : PERF_SAMPLE_PERIOD);
  if (config->kernel_frames ||
      config->user_frames == PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER) {
    type |= PERF_SAMPLE_CALLCHAIN;
  }
  if (capture_config_copies_stacks(config))
    type |= PERF_SAMPLE_REGS_USER | (set->copier ? 0 : PERF_SAMPLE_STACK_USER);
  if (config->needs_cgroup) type |= PERF_SAMPLE_CGROUP;
  // With its period in the sample, a software event is sampled every time, whatever the period.
  if (config->period) type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
  if (set->copier && set->copier->writes_samples)
    type = (type & ~(uint64_t)PERF_SAMPLE_READ) | PERF_SAMPLE_RAW;
  set->layout.sample_type = type;
}

void event_attrs_plan(struct event_set *set, size_t cpu_count, uint64_t lockable_bytes) {
  const struct capture_config *config = set->config;
  size_t page = getpagesize();
  plan_layout(set);
  set->stack_bytes = set->layout.sample_type & PERF_SAMPLE_STACK_USER
                         ? MIN(roundup(config->stack_bytes, 8) ?: MAX_STACK_BYTES, MAX_STACK_BYTES)
                         : 0;
  set->has_reduced_stack = false;
  if (config->poll_period_ms) return;
  if (config->ring_pages && !set->copier) {
    set->ring_bytes = MAX((size_t)config->ring_pages * CONFIG_PAGE_BYTES, page);
  } else {
    uint64_t each = MIN(lockable_bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * page / 32) / cpu_count;
    uint64_t wanted =
        set->copier ? set->copier->ring_bytes : MIN(bytes_for(set, RING_MS), MAX_RING_BYTES);
    set->ring_bytes = MIN_RING_BYTES;
    while (set->ring_bytes < wanted &&
           2 * set->ring_bytes + CHANGES_RING_BYTES + 2 * page <= each) {
      set->ring_bytes *= 2;
    }
  }
  // Shorter copies cut the deepest stacks, with a marker. That is better than losing any sample.
  uint64_t must_hold_ms = config->ring_pages || set->ring_bytes == MAX_RING_BYTES ? 0 : MIN_RING_MS;
  while (!config->stack_bytes && set->stack_bytes > MIN_REDUCED_STACK_BYTES &&
         bytes_for(set, must_hold_ms) > set->ring_bytes) {
    set->stack_bytes = roundup(set->stack_bytes, MIN_REDUCED_STACK_BYTES) / 2;
    set->has_reduced_stack = true;
  }
}

// At a low rate the wake-ups are most of our cost, so a ring that the tick can keep up with leaves
// the reading to that.
size_t event_attrs_wake_bytes(const struct event_set *set) {
  bool is_roomy = set->config->frequency && bytes_for(set, MAX(set->config->read_period_ms,
                                                               RING_MS / 2)) <= set->ring_bytes / 2;
  return set->ring_bytes / (is_roomy ? 2 : 4);
}

static struct perf_event_attr with_common_fields(const struct event_set *set,
                                                 struct perf_event_attr attr) {
  attr.size = sizeof attr;
  attr.use_clockid = !set->config->poll_period_ms;
  attr.clockid = attr.use_clockid ? set->config->clock : 0;
  attr.inherit = set->config->tasks.threads.count > 0;
  return attr;
}

static void ask_for_samples(const struct event_set *set, struct perf_event_attr *attr) {
  const struct capture_config *config = set->config;
  attr->sample_type = set->layout.sample_type;
  attr->exclude_callchain_kernel = !config->kernel_frames;
  attr->exclude_callchain_user =
      config->user_frames != PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER;
  attr->sample_regs_user = capture_config_copies_stacks(config) ? cpu.perf_registers : 0;
  attr->sample_stack_user = set->stack_bytes;
}

struct perf_event_attr event_attrs_for_counting(const struct event_set *set, size_t index) {
  const struct capture_config *config = set->config;
  struct perf_event_attr attr = with_common_fields(set, config->events.items[index].attr);
  if (index) return attr;
  attr.disabled = true;
  attr.enable_on_exec = set->config->tasks.starts_at_exec;
  attr.read_format = set->layout.read_format;
  if (config->poll_period_ms) return attr;
  attr.freq = config->frequency > 0;
  attr.sample_period = config->frequency ?: config->period;
  attr.sample_type = base_sample_type(set);
  attr.sample_id_all = true;
  attr.context_switch = config->off_cpu;
  if (!set->copier || !set->copier->writes_samples) ask_for_samples(set, &attr);
  return attr;
}

static struct perf_event_attr dummy(const struct event_set *set) {
  return with_common_fields(set, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                          .config = PERF_COUNT_SW_DUMMY,
                                                          .sample_type = base_sample_type(set),
                                                          .sample_id_all = true,
                                                          .disabled = true,
                                                          .exclude_kernel = true,
                                                          .exclude_hv = true});
}

struct perf_event_attr event_attrs_for_changes(const struct event_set *set) {
  struct perf_event_attr attr = dummy(set);
  attr.enable_on_exec = set->config->tasks.starts_at_exec;
  attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = true;
  attr.read_format = set->layout.read_format & PERF_FORMAT_LOST;
  attr.ksymbol = set->config->kernel_frames;
  return attr;
}

struct perf_event_attr event_attrs_for_copier(const struct event_set *set, bool is_for_receipts) {
  struct perf_event_attr attr = dummy(set);
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.sample_type |= PERF_SAMPLE_RAW;
  attr.sample_period = 1;
  attr.read_format = set->layout.read_format & PERF_FORMAT_LOST;
  attr.inherit = attr.disabled = false;
  if (is_for_receipts && set->copier->writes_samples) ask_for_samples(set, &attr);
  return attr;
}

struct perf_event_attr event_attrs_for_ring(const struct event_set *set, uint32_t wake_bytes) {
  struct perf_event_attr attr = dummy(set);
  attr.inherit = false;
  attr.watermark = true;
  attr.wakeup_watermark = wake_bytes;
  return attr;
}
