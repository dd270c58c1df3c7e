#include "src/profiling/capture/bpf/copier.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "src/base/text.h"
#include "src/profiling/capture/bpf/receipt.h"
#include "src/profiling/capture/bpf/spare.h"
#include "src/profiling/capture/bpf/verdicts.h"
#include "src/profiling/capture/bpf/wait_hooks.h"
#include "src/profiling/capture/perf/cpu_choice.h"
#include "src/profiling/capture/perf/kernel_limits.h"

#define FIRST_PID_NAMESPACE 0xeffffffcu  // The kernel gives it this inode.

struct copier_cpu {
  bool is_attached;
  bool has_tracepoint;  // True for one CPU, which stands for the skipped samples of all.
  struct held_receipt receipt;
  bool awaits_sample;
  uint64_t read_count;  // From the receipt.
  uint64_t reported_drops;
  uint64_t first_periods;  // The program's sum, when the present events began to count.
  // The timebase at the last sample: as the kernel counts, and as our running total.
  uint64_t count;
  uint64_t total;
};

struct bpf_copier {
  struct stack_copier base;
  const struct capture_config *config;
  struct capture_sink *sink;
  struct trace_notes *notes;
  struct bpf_sampler sampler;
  struct pool *pool;
  struct verdicts verdicts;
  struct copier_cpu *cpus;
  struct wait_hooks hooks;
  int tracepoint;  // An event that is never enabled, and keeps the program on its tracepoint.
  uint32_t attached_cpus;
  bool is_enabled;
  bool has_noted_budget;
};

const char *bpf_copier_find_obstacle(const struct capture_config *config) {
  const Pb__Tracepoint *tracepoint = config->events.items->tracepoint;
  if (!capture_config_copies_stacks(config)) return "this recording copies no stacks";
  if (!tracepoint) return NULL;
  // A tracepoint's program runs at every hit by any task, before the kernel picks its samples.
  if ((tracepoint->filter && *tracepoint->filter) || config->period != 1 ||
      config->tasks.threads.count)
    return "with a filter, a rate or --inherit, it would copy at hits that are not sampled";
  const char *name = tracepoint->name ?: "";
  return text_starts_with(name, "synthetic") || text_starts_with(name, "user_events") ||
                 text_starts_with(name, "ftrace")
             ? "the kernel runs no program at this kind of tracepoint"
             : NULL;
}

static bool attach_to_tracepoint(struct bpf_copier *copier, uint32_t number) {
  if (copier->tracepoint >= 0) return true;
  struct perf_event_attr attr = copier->config->events.items->attr;
  attr.size = sizeof attr;
  attr.disabled = true;
  copier->cpus[number].has_tracepoint = true;
  copier->tracepoint = kernel_open_event(&attr, -1, (int)number, -1);
  return copier->tracepoint >= 0 &&
         !ioctl(copier->tracepoint, PERF_EVENT_IOC_SET_BPF, copier->sampler.fd);
}

static bool attach_task(struct stack_copier *base, int leader) {
  const struct bpf_sampler *sampler = &((struct bpf_copier *)base)->sampler;
  return sampler->kind == SAMPLER_OF_WAITS || !ioctl(leader, PERF_EVENT_IOC_SET_BPF, sampler->fd);
}

static bool attach(struct stack_copier *base, const struct cpu_events *events,
                   struct error *error) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  const struct bpf_sampler *sampler = &copier->sampler;
  uint32_t number = events->number;
  bool is_attached = bpf_sampler_set_outputs(sampler, number, events->receipts, events->wakeup);
  if (sampler->kind == SAMPLER_OF_TRACEPOINT) {
    is_attached = is_attached && attach_to_tracepoint(copier, number);
  } else {
    VECTOR_EACH (leader, &events->leaders) is_attached = is_attached && attach_task(base, *leader);
  }
  if (!is_attached)
    return error_set(error, "the kernel will not run our program at this event (%s)",
                     strerror(errno));
  struct copier_cpu *cpu = &copier->cpus[number];
  sampler->cpus[number].first_block_to_try =
      (uint64_t)number * sampler->block_count / sampler->cpu_count;
  copier->attached_cpus += !cpu->is_attached;
  cpu->is_attached = true;
  cpu->count = sampler->cpus[number].dropped_at_ns = 0;
  cpu->first_periods = sampler->cpus[number].periods;
  sampler->cpus[number].is_sampled = copier->is_enabled;
  return true;
}

static void set_enabled(struct stack_copier *base, bool is_enabled) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct shared_state *shared = copier->sampler.shared;
  // A wait that has begun may still need its sample.
  copier->is_enabled = is_enabled || copier->sampler.kind == SAMPLER_OF_WAITS;
  shared->begins_waits = is_enabled;
  for (uint32_t i = 0; i < copier->sampler.cpu_count; i++)
    if (copier->cpus[i].is_attached) copier->sampler.cpus[i].is_sampled = copier->is_enabled;
  // The hooks learn our pid namespace from our own switch.
  if (copier->hooks.object && shared->pid_namespace_device && !shared->pid_namespace) usleep(100);
}

static void begin_pass(struct stack_copier *base) {
  struct shared_state *shared = ((struct bpf_copier *)base)->sampler.shared;
  shared->taken_at_last_pass = __atomic_load_n(&shared->taken, __ATOMIC_RELAXED);
}

static struct group_reading take_receipt(struct stack_copier *base, struct cpu_events *events,
                                         struct cursor raw) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct copier_cpu *cpu = &copier->cpus[events->number];
  const struct receipt *head = &cpu->receipt.head;
  receipt_take(&cpu->receipt, copier->pool, raw);
  if (head->flags & RECEIPT_UNWANTED) receipt_drop(&cpu->receipt);
  cpu->awaits_sample = cpu->receipt.is_valid;
  if (UNLIKELY(head->flags & RECEIPT_OVER_BUDGET) && !copier->has_noted_budget) {
    copier->has_noted_budget = true;
    trace_notes_say(copier->notes,
                    "some stacks are cut at 64 KiB, since copying them whole took half of a CPU's "
                    "time; lower the rate");
  }
  cpu->read_count = head->reading.count;
  return (struct group_reading){1, head->reading.enabled_ns, head->reading.running_ns,
                                &cpu->read_count, 1};
}

// The last dropped sample lies between this one and the one before it in the ring.
static void hand_over_dropped(const struct bpf_copier *copier, const struct copier_cpu *cpu,
                              const struct cpu_events *events, const struct sample *sample) {
  const struct dropped_sample *dropped = &cpu->receipt.head.dropped;
  uint64_t count = events->counts.values[0];
  if (!dropped->age_ns || dropped->count < cpu->count || dropped->count >= count) return;
  uint64_t total = cpu->total + (uint64_t)((unsigned __int128)(sample->counts[0] - cpu->total) *
                                           (dropped->count - cpu->count) / (count - cpu->count));
  copier->sink->on_dropped_sample(
      copier->sink,
      &(struct sample){sample->time_ns - dropped->age_ns, .pid = (pid_t)dropped->pid,
                       (pid_t)dropped->tid, sample->cpu,
                       dropped->is_in_kernel ? CPU_MODE_KERNEL : CPU_MODE_USER, .counts = &total});
}

static void report_losses(const struct bpf_copier *copier, struct cpu_events *events) {
  uint64_t *count = &events->losses.dropped;
  if (*count && copier->sink->on_lost_samples(copier->sink, events->number, *count)) *count = 0;
}

// What we hold beyond each CPU's open block is with the unwinder.
static uint32_t lent_blocks(const struct bpf_copier *copier) {
  return copier->pool->held_blocks - MIN(copier->attached_cpus, copier->pool->held_blocks);
}

static uint32_t spare_blocks(const struct bpf_copier *copier) {
  return copier->pool->block_count - MIN(copier->attached_cpus, copier->pool->block_count);
}

static void take_sample(struct stack_copier *base, struct cpu_events *events,
                        struct sample *sample) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct copier_cpu *cpu = &copier->cpus[events->number];
  struct held_receipt *receipt = &cpu->receipt;
  if (!receipt->is_valid || (receipt->head.flags & RECEIPT_NO_ROOM)) {
    sample->why_no_stack = STACK_OUT_OF_MEMORY;
  } else {
    report_losses(copier, events);
    hand_over_dropped(copier, cpu, events, sample);
    sample->stack = scattered_stack_as_copy((const struct scattered_stack *)receipt->stack.data);
    sample->runtime_copy = (struct runtime_copy){receipt->head.runtime, receipt->runtime_bytes.size,
                                                 .bytes = receipt->runtime_bytes.data};
    sample->copies_runtimes = true;
    // The unwinder may be slow, and the program must not wait for it.
    if (lent_blocks(copier) <= spare_blocks(copier) / 2)
      sample->loans = (struct loan_list){receipt->loans.items, receipt->loans.count};
  }
  enum sample_verdict verdict =
      copier->hooks.object && receipt->is_valid
          ? wait_hooks_hand_over(&copier->hooks, &receipt->head.wait, sample, copier->sink)
          : copier->sink->on_sample(copier->sink, sample);
  events->losses.dropped += sample->why_no_stack && verdict == SAMPLE_WANTED;
  cpu->count = events->counts.values[0];
  cpu->total = sample->counts[0];
  cpu->awaits_sample = false;
  if (!receipt->is_valid) return;
  uint64_t identity = receipt->head.identity;
  if (verdict == PROCESS_UNWANTED) verdicts_set_out(&copier->verdicts, identity);
  if (verdict == SAMPLE_WANTED) verdicts_set_in(&copier->verdicts, identity);
  if (verdict == SAMPLE_WANTED && (receipt->head.flags & RECEIPT_END_GUESSED))
    verdicts_track_copy_size(&copier->verdicts, sample->pid, identity);
  // One hit of a tracepoint that counts by more than one gives several samples.
  if (copier->sampler.kind != SAMPLER_OF_TRACEPOINT) receipt_drop(receipt);
}

static void skip_sample(struct stack_copier *base, const struct cpu_events *events) {
  struct copier_cpu *cpu = &((struct bpf_copier *)base)->cpus[events->number];
  cpu->awaits_sample = false;
  receipt_drop(&cpu->receipt);
}

static bool were_unwanted(const struct bpf_copier *copier, const struct lost_samples *lost) {
  uint32_t verdict = verdict_find(copier->verdicts.slots, lost->identity);
  if (verdict || !lost->identity || lost->pid < 0) return verdict == VERDICT_OUT;
  return copier->sink->is_unwanted(copier->sink, (pid_t)lost->pid);
}

static void collect_lost(const struct bpf_copier *copier, struct cpu_events *events) {
  struct lost_samples *slots = copier->sampler.cpus[events->number].lost;
  for (struct lost_samples *lost = slots; lost < slots + LOSS_SLOTS; lost++) {
    uint32_t count = __atomic_load_n(&lost->count, __ATOMIC_ACQUIRE);
    if (count == lost->counted) continue;
    if (were_unwanted(copier, lost)) {
      copier->sink->on_dropped_count(copier->sink, count - lost->counted);
    } else {
      events->losses.dropped += count - lost->counted;
    }
    __atomic_store_n(&lost->counted, count, __ATOMIC_RELEASE);
  }
}

static void on_lost_records(struct stack_copier *base, struct cpu_events *events) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct copier_cpu *cpu = &copier->cpus[events->number];
  events->losses.dropped +=
      cpu->awaits_sample &&
      verdict_find(copier->verdicts.slots, cpu->receipt.head.identity) != VERDICT_OUT;
  skip_sample(base, events);
  collect_lost(copier, events);
  // The ends of waits may be among them.
  hash_map_deinit(&copier->hooks.reported);
  if (!events->losses.dropped && copier->config->off_cpu)
    copier->sink->on_lost_samples(copier->sink, events->number, 0);
  report_losses(copier, events);
}

static void forget_verdicts(struct stack_copier *base) {
  verdicts_forget_those_out(&((struct bpf_copier *)base)->verdicts);
}

static bool is_short_of_memory(struct stack_copier *base) {
  const struct bpf_copier *copier = (struct bpf_copier *)base;
  return lent_blocks(copier) > spare_blocks(copier) / 8;
}

// Whether all that the timebase counts ends in an overflow. A clock also counts the time that its
// modifiers leave out, a software event at a frequency changes its period between overflows, and
// each task's own event keeps a remainder.
static bool counts_whole_periods(const struct capture_config *config) {
  const struct event_spec *timebase = config->events.items;
  if (config->tasks.threads.count) return false;
  if (event_spec_is_clock(timebase)) return !timebase->modifier_count;
  return config->period || event_spec_is_hardware(timebase);
}

// The kernel leaves a sample out, with no word, while it runs another BPF program on that CPU or
// changes a map. So this is the part of the event's count that no run of ours stands for.
static uint64_t count_skipped(const struct bpf_copier *copier, const struct cpu_events *events,
                              uint64_t count) {
  const struct cpu_state *state = &copier->sampler.cpus[events->number];
  if (event_spec_is_clock(copier->config->events.items))
    count -= MIN(events->losses.throttled_ns, count);
  uint64_t periods = __atomic_load_n(&state->periods, __ATOMIC_ACQUIRE), runs = state->runs;
  uint64_t period = copier->config->period ?: periods / MAX(runs, 1);
  uint64_t seen = periods - copier->cpus[events->number].first_periods;
  uint64_t unseen = period ? (count - MIN(seen, count)) / period : 0;
  // The count may have been read between an overflow and the run for it.
  return unseen - MIN(events->losses.missed_periods + 1, unseen);
}

static void flush(struct stack_copier *base, struct cpu_events *events, uint64_t timebase_count) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct copier_cpu *cpu = &copier->cpus[events->number];
  uint64_t *skipped = &events->losses.skipped_samples;
  if (!cpu->is_attached) return;
  collect_lost(copier, events);
  report_losses(copier, events);
  uint64_t drops = __atomic_load_n(&copier->sampler.cpus[events->number].dropped, __ATOMIC_RELAXED);
  copier->sink->on_dropped_count(copier->sink, drops - cpu->reported_drops);
  cpu->reported_drops = drops;
  if (copier->sampler.cpus[events->number].unwatched_waits) {
    trace_notes_say_once(copier->notes,
                         "some threads have no waits, since we follow at most 32,768 threads; "
                         "narrow the scope, or use --capture perf");
  }
  if (cpu->has_tracepoint) *skipped = bpf_sampler_read_misses(&copier->sampler);
  if (copier->sampler.kind == SAMPLER_OF_OVERFLOWS && counts_whole_periods(copier->config))
    *skipped = MAX(*skipped, count_skipped(copier, events, timebase_count));
}

static void report_open_waits(struct stack_copier *base, uint64_t read_until_ns) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  wait_hooks_report_open(&copier->hooks, copier->config->clock, read_until_ns, copier->sink);
}

static bool watch_thread(struct stack_copier *base, pid_t tid) {
  return wait_hooks_watch_thread(&((struct bpf_copier *)base)->hooks, tid);
}

static void adapt_copy_size(struct stack_copier *base, pid_t pid, uint32_t bytes, bool was_cut) {
  verdicts_adapt_copy_size(&((struct bpf_copier *)base)->verdicts, pid, bytes, was_cut);
}

static void expect_runtime(struct stack_copier *base, uint32_t runtime) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  struct error error;
  if (copier->sampler.copiers[runtime] == COPIER_NOT_TRIED &&
      !bpf_sampler_load_copier(&copier->sampler, runtime, &error))
    trace_notes_say_once(copier->notes, error.message);
}

// Until this, the process's samples have no copy, and the runtime's reader marks their stacks.
static void learn_runtime(struct stack_copier *base, const struct found_runtime *found) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  expect_runtime(base, found->layout.runtime);
  if (copier->sampler.copiers[found->layout.runtime] == COPIER_LOADED)
    layout_table_add(&copier->sampler.shared->layouts, found->vdso, &found->layout);
}

static void close_copier(struct stack_copier *base) {
  struct bpf_copier *copier = (struct bpf_copier *)base;
  close_at(&copier->tracepoint);
  wait_hooks_close(&copier->hooks);
  for (uint32_t i = 0; copier->cpus && i < copier->sampler.cpu_count; i++)
    receipt_deinit(&copier->cpus[i].receipt);
  bool is_pool_free = copier->pool && !copier->pool->held_blocks;
  pool_close(copier->pool);
  bpf_spare_keep_or_unload(is_pool_free ? copier->config->spare_sampler : NULL, &copier->sampler);
  free(copier->cpus);
  free(copier);
}

static void set_up_program(const struct bpf_copier *copier, struct pool_plan plan) {
  const struct capture_config *config = copier->config;
  struct shared_state *shared = copier->sampler.shared;
  struct stat namespace = {0};
  stat("/proc/self/ns/pid", &namespace);
  shared->pid_namespace_device = namespace.st_ino == FIRST_PID_NAMESPACE ? 0 : namespace.st_dev;
  shared->pid_namespace_inode = namespace.st_ino;
  shared->page_bytes = getpagesize();
  shared->max_copy_bytes = plan.max_copy_bytes;
  shared->cpu_count = copier->sampler.cpu_count;
  shared->block_count = plan.block_count;
  shared->blocks_per_wakeup = plan.block_count / 4;
  shared->writes_samples = copier->base.needs.writes_samples;
  shared->hashes_cgroups = config->needs_cgroup;
  shared->wakes_for_new_processes = !config->tasks.threads.count || config->off_cpu;
}

struct stack_copier *bpf_copier_create(const struct capture_config *config,
                                       struct capture_sink *sink, struct trace_notes *notes,
                                       struct error *error) {
  static const struct copier_operations operations = {
      attach,       attach_task,       set_enabled,     begin_pass,      take_receipt,
      take_sample,  skip_sample,       on_lost_records, forget_verdicts, is_short_of_memory,
      flush,        report_open_waits, adapt_copy_size, expect_runtime,  learn_runtime,
      watch_thread, close_copier};
  struct bpf_copier *copier = calloc(1, sizeof *copier);
  if (!copier) return error_out_of_memory(error), NULL;
  enum sampler_kind kind = config->off_cpu                    ? SAMPLER_OF_WAITS
                           : config->events.items->tracepoint ? SAMPLER_OF_TRACEPOINT
                                                              : SAMPLER_OF_OVERFLOWS;
  bool writes_samples =
      kind == SAMPLER_OF_WAITS ||
      (kind == SAMPLER_OF_OVERFLOWS && config->events.count == 1 && !config->tasks.threads.count);
  struct cpu_mask online = {0};
  cpu_choice_read_online(&online);
  struct pool_plan plan = pool_plan_for(config, cpu_choice_count(config, &online) ?: 1,
                                        (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize());
  *copier = (struct bpf_copier){
      {&operations, {writes_samples, plan.ring_bytes}}, config,          sink, notes,
      {kind, .block_count = plan.block_count},          .tracepoint = -1};
  struct bpf_sampler *sampler = &copier->sampler;
  if (bpf_spare_take_or_load(config->spare_sampler, sampler, error)) {
    set_up_program(copier, plan);
    copier->verdicts.slots = sampler->shared->verdicts;
    copier->verdicts.max_copy_bytes = plan.max_copy_bytes;
    copier->cpus = calloc(sampler->cpu_count, sizeof *copier->cpus);
    copier->pool = pool_create(sampler->blocks, plan.block_count, sampler->shared);
    if (copier->pool) sampler->blocks = NULL;
    if (((copier->cpus && copier->pool) || error_out_of_memory(error)) &&
        (kind != SAMPLER_OF_WAITS || wait_hooks_open(&copier->hooks, sampler, error)))
      return &copier->base;
  }
  close_copier(&copier->base);
  return NULL;
}
