#include "src/cli/commands/record_summary.h"

#include <inttypes.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/options/arguments.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/profiling/waits/time_counters.h"
#include "src/report/analysis/runtime_shares.h"
#include "src/report/text/text.h"

enum { ROWS = 8, PROCESS_ROWS = 5, NAME_BYTES = 72 };

// What waking an idle CPU can take in a virtual machine.
#define MOST_SECONDS_PER_WAKEUP 50e-6
#define UNSEEN_IN_KERNEL                                                      \
  "in the kernel, which this user may not sample; use sudo, or: sudo sysctl " \
  "kernel.perf_event_paranoid=1\n"

struct record_summary {
  const struct perf_session *perf;
  struct sample_totals totals;
  struct capture_losses losses;
  const struct capture_plan *plan;  // Of the first source that did not use BPF, if any.
  size_t bpf_sources;
  const struct child *command;  // Null unless one source sampled a command, from start to end.
  uint64_t attached_cpu_ns;     // Zero unless one source sampled running processes, and no others.
  bool has_stopped_threads;
  bool is_mixed;  // Whether some processes were stopped, beside perf's copy.
  bool is_inherited;
  bool sees_only_user_time;
  bool has_missed_descendants;  // Whether some ran on after the command, unrecorded.
};

static struct record_summary sum_up(const struct perf_session *perf) {
  const struct session *session = &perf->base;
  const struct event_config *first = perf->configs.items;
  const struct perf_targets *targets = &perf->targets;
  struct record_summary summary = {perf, perf_session_totals(session),
                                   .is_inherited = first->capture.tasks.threads.count,
                                   .sees_only_user_time = first->capture.tasks.sees_only_user_time};
  for (size_t i = 0; i < session->source_count; i++) {
    const struct perf_outcome *outcome = perf_instance_outcome(session_instance(session, i));
    const struct capture_plan *plan = &first[i].plan;
    summary.losses.missed_periods += outcome->losses.missed_periods;
    summary.losses.skipped_samples += outcome->losses.skipped_samples;
    summary.losses.throttled_ns += outcome->losses.throttled_ns;
    summary.has_missed_descendants |= outcome->has_live_descendants;
    summary.bpf_sources += plan->method == CAPTURE_BPF;
    if (!summary.plan && plan->method != CAPTURE_BPF) summary.plan = plan;
  }
  summary.has_stopped_threads = summary.plan && summary.plan->method == CAPTURE_STOP;
  summary.is_mixed = first->plan.mixed.stopped_processes;
  summary.has_missed_descendants &=
      first->is_of_new_processes && session_may_miss_descendants(session);
  if (session->source_count > 1) return summary;
  // The time that a command takes to save its data after Ctrl-C would look like missing samples.
  bool has_run_on = !run_control_is_uninterrupted(&session->control) &&
                    session->unrecorded_ms > MAX(session->duration_ms / 20, 20);
  if (!has_run_on && first->is_of_new_processes && child_has_whole_usage(&session->child))
    summary.command = &session->child;
  if (!targets->tids.count && !targets->patterns.count && !targets->cgroup &&
      !first->capture.cpu_count &&
      !perf_instance_outcome(session_instance(session, 0))->had_descendants)
    summary.attached_cpu_ns = perf->targets_cpu_ns;
  return summary;
}

// The kernel does not say whose samples it lost. But each period of the target's CPU time that is
// not accounted for was one. `tree` is null unless it weighs CPU time.
static bool estimate_own_loss(const struct record_summary *summary, const struct call_tree *tree,
                              uint64_t *lost) {
  double used_ns = (double)(summary->command ? summary->command->cpu_ns : summary->attached_cpu_ns);
  if (!tree || !tree->nodes.items[0].total.of[SIDE_NEW] || used_ns <= 0) return false;
  double due =
      used_ns * (double)tree->samples[SIDE_NEW] / (double)tree->nodes.items[0].total.of[SIDE_NEW];
  double missing = due - (double)(summary->totals.written + summary->totals.skipped);
  *lost = MIN((uint64_t)MAX(missing, 0), summary->totals.lost);
  return true;
}

static void print_mixed_capture(const struct capture_plan *plan) {
  const struct mixed_plan *mixed = &plan->mixed;
  const char *separator = " of ";
  fprintf(stderr, "Captured by stopping threads in %" PRIu64 " process%s", mixed->stopped_processes,
          mixed->stopped_processes == 1 ? "" : "es");
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    if (!(mixed->stopped_runtimes >> id & 1)) continue;
    fprintf(stderr, "%s%s", separator, runtimes[id]->language);
    separator = " or ";
  }
  fputs(", whose frames need that or BPF. A stop holds a thread up for 60 to 250 us", stderr);
  if (mixed->samples_per_stop > 1)
    fprintf(stderr, ", and counts as %u samples", mixed->samples_per_stop);
  fprintf(stderr, ".\nThe rest was captured by perf, not BPF, since %s.\n", plan->obstacle.message);
}

static void print_capture(const struct record_summary *summary) {
  const struct capture_plan *plan = summary->plan;
  if (!plan) {
    fputs("Captured by BPF.\n", stderr);
  } else if (plan->mixed.stopped_processes) {
    print_mixed_capture(plan);
  } else if (plan->method == CAPTURE_PERF) {
    fprintf(stderr, "%s by perf, not BPF, since %s.\n",
            summary->bpf_sources ? "Captured in part" : "Captured", plan->obstacle.message);
  } else if (plan->stop_reason == STOP_ASKED_FOR) {
    fputs("Captured by stopping threads.\n", stderr);
  } else if (plan->stop_reason == STOP_FOR_FAILURE) {
    fprintf(stderr, "Captured by stopping threads, since perf events cannot start: %s.\n",
            plan->obstacle.message);
  } else {
    fprintf(stderr,
            "Captured by stopping threads, which holds one up for 60 to 250 us a sample, since %s; "
            "sudo, or CAP_PERFMON in a container, gives a lighter capture.\n",
            plan->obstacle.message);
  }
}

static void print_counts(const struct record_summary *summary, const struct call_tree *cpu_time) {
  const struct sample_totals *totals = &summary->totals;
  uint64_t own_loss = totals->lost;
  // Perf's copy on whole CPUs also loses samples of processes outside the target.
  bool is_shared = totals->lost && summary->plan && !summary->has_stopped_threads &&
                   !summary->is_inherited && !summary->perf->targets.wants_all;
  bool is_estimate = is_shared && estimate_own_loss(summary, cpu_time, &own_loss);
  fprintf(stderr,
          "\nKept %" PRIu64 " samples and lost %s%" PRIu64 " in %.2f s; the trace has %" PRIu64
          " KiB.\n",
          totals->written, is_shared && !is_estimate ? "up to " : "", own_loss + totals->skipped,
          (double)summary->perf->base.duration_ms / 1e3,
          howmany(summary->perf->base.written_bytes, KIB));
  print_capture(summary);
  // For a command's CPU time, we can say how much that is.
  if (summary->sees_only_user_time && !(summary->command && cpu_time))
    fprintf(stderr, "%s leaves out what happened " UNSEEN_IN_KERNEL,
            summary->is_mixed ? "Perf's part" : "This");
  if (totals->lost && summary->has_stopped_threads) {
    fprintf(stderr,
            "We were stopped or fell behind, losing %" PRIu64
            "; lower the rate or --stack-bytes.\n",
            totals->lost);
  } else if (totals->lost) {
    fprintf(stderr,
            "The kernel's rings overflowed, losing %" PRIu64
            "%s; lower the rate or --stack-bytes, or raise -m.\n",
            totals->lost, is_shared ? " of all processes on the CPUs" : "");
    if (is_estimate)
      fprintf(stderr, "By the target's CPU time, about %" PRIu64 " of those were its own.\n",
              own_loss);
    if (!summary->perf->context.has_priority)
      fputs(
          "Among many busy threads we need a higher priority to keep up; use sudo, or give tperf "
          "CAP_SYS_NICE.\n",
          stderr);
  }
  if (totals->skipped)
    fprintf(stderr,
            "Unwinding or writing fell behind, losing %" PRIu64
            "; lower the rate or --stack-bytes.\n",
            totals->skipped);
  if (summary->losses.missed_periods > totals->written / 20 + 20) {
    fprintf(stderr,
            "The kernel's timer fell behind, and missed %" PRIu64
            " periods on all CPUs; lower the rate.\n",
            summary->losses.missed_periods);
  }
  if (summary->losses.skipped_samples > totals->written / 20 + 20) {
    fprintf(stderr,
            "The kernel skipped %" PRIu64
            " samples on all CPUs. Its timer was late, or it was running other BPF code; "
            "--capture perf avoids the second.\n",
            summary->losses.skipped_samples);
  }
  if (summary->losses.throttled_ns) {
    fprintf(stderr,
            "The kernel throttled sampling for %.2f s; lower the rate, or raise "
            "kernel.perf_event_max_sample_rate.\n",
            (double)summary->losses.throttled_ns / 1e9);
  }
}

static void compare_with_cpu_time(const struct record_summary *summary,
                                  const struct call_tree *tree) {
  double kernel = (double)summary->command->kernel_ns / 1e9,
         used = (double)summary->command->cpu_ns / 1e9;
  double sampled = (double)tree->nodes.items[0].total.of[SIDE_NEW] / 1e9, gap = used - sampled;
  // Less than this is the noise of sampling.
  double least = MAX(used / 20, 3 * sampled / (double)MAX(tree->samples[SIDE_NEW], 1));
  fprintf(stderr, "The samples cover %.2f s; the command used %.2f s of CPU time.\n", sampled,
          used);
  if (gap < -MAX(least, 0.02))
    fputs("The rest is of processes that it did not wait for, or time that a hypervisor took.\n",
          stderr);
  if (gap <= MAX(least, 0.02)) return;
  if (summary->sees_only_user_time) {
    kernel = MIN(kernel, gap);  // Stops, and the markers of short tasks, have a part of it.
    fprintf(stderr, "%.2f s were " UNSEEN_IN_KERNEL, kernel);
    gap -= kernel;
  }
  const struct sample_totals *totals = &summary->totals;
  if (gap <= least) return;
  if (totals->lost || totals->skipped || summary->losses.throttled_ns ||
      summary->losses.missed_periods + summary->losses.skipped_samples > totals->written / 20) {
    fprintf(stderr, "%.2f s are missing, from the loss or throttling above.\n", gap);
  } else if (summary->has_stopped_threads) {
    fprintf(stderr,
            "%.2f s are missing, of tasks that were too short to be met running; raise -F.\n", gap);
  } else if (summary->is_inherited) {
    fprintf(stderr,
            "%.2f s are missing, of tasks at their start or in their exit, where inherited events "
            "do not count; use sudo without --inherit.\n",
            gap);
  } else if (gap < (double)summary->command->wakeups * MOST_SECONDS_PER_WAKEUP) {
    fprintf(stderr,
            "%.2f s are missing, round the command's %" PRIu64
            " wake-ups: the kernel counts a thread's time from before it has a CPU.\n",
            gap, summary->command->wakeups);
  } else {
    fprintf(stderr,
            "%.2f s are missing: the event's modifiers or CPUs left them out, or they fell between "
            "samples.\n",
            gap);
  }
}

// `has_unread_runtime` says that the missing names have been explained already.
static void print_gaps_in_stacks(const struct profile *profile, const struct call_tree *tree,
                                 bool has_unread_runtime) {
  uint64_t unnamed = 0, all = tree->nodes.items[0].total.of[SIDE_NEW], most = 0;
  AUTO_FREE uint64_t *by_module = calloc(tree->names.ids.highest + (size_t)1, sizeof *by_module);
  uint32_t worst = 0;
  VECTOR_EACH (sum, &tree->sums) {
    const struct call_function *function = &tree->functions.items[sum->function];
    if (!function->is_unnamed || !by_module) continue;
    unnamed += sum->self.of[SIDE_NEW];
    by_module[function->module] += sum->self.of[SIDE_NEW];
    if (by_module[function->module] > most) most = by_module[worst = function->module];
  }
  AUTO_FREE char *module = text_for_terminal(call_tree_name(tree, worst));
  bool is_explained = has_unread_runtime && module &&
                      (!strcmp(module, "[jit]") || unread_runtime_of_module(module));
  if (module && unnamed > all / 10 && !is_explained) {
    AUTO_BUFFER struct buffer advice = {0};
    const char *cure = !strcmp(module, "[jit]") ? runtimes_naming_advice(&advice)
                       : !strcmp(module, "kernel")
                           ? "Record with sudo, and with kernel.kptr_restrict at most 1."
                           : "Install its debug package (NAME-dbgsym or NAME-dbg) or set "
                             "DEBUGINFOD_URLS, then run `tperf symbolize`.";
    fprintf(stderr, "%.0f%% of this is in code with no name, mostly in %s.\n%s\n\n",
            100.0 * (double)unnamed / (double)all, module, cure);
  }
  if (profile->unfinished > MAX(profile->samples / 20, 4)) {
    fprintf(stderr,
            "%.0f%% of the stacks are not whole; `tperf report --tree` shows the reason at each "
            "one's root.\n\n",
            100.0 * (double)profile->unfinished / (double)profile->samples);
  }
}

// In single quotes, unless a shell would leave it as it is.
static void print_word(const char *text) {
  AUTO_FREE char *word = text_for_terminal(text);
  bool needs_quotes = word && strpbrk(word, " \"$&()*;<>?[]|'`!#~{}\\");
  fputs(needs_quotes ? " '" : " ", stderr);
  for (const char *at = word; at && *at; at++) fprintf(stderr, *at == '\'' ? "'\\''" : "%c", *at);
  fputs(needs_quotes ? "'" : "", stderr);
}

static void print_next_steps(const char *output) {
  if (!strcmp(output, "-")) return;
  fputs("In the Perfetto UI:  tperf open", stderr);
  print_word(output);
  fputs("\nAs a flame graph:    tperf report", stderr);
  print_word(output);
  fputs(" -o flame.html\n", stderr);
}

static struct text_style style_of(size_t rows) {
  return (struct text_style){stderr, arguments_allow_color(stderr), rows,
                             .max_name_bytes = NAME_BYTES};
}

// Only if a second one has a hundredth of the weight, or there are many.
static void print_processes(const struct profile *profile, uint32_t event) {
  AUTO_TEXT_REPORT struct text_report tables = {0};
  struct view view = {.event = event,
                      .hides_tasks = true,
                      1 << REASON_IDLE,
                      .frames = FRAMES_ALL,
                      .columns = {COLUMN_PID}};
  if (!text_report_init(&tables, profile, &view, style_of(PROCESS_ROWS))) return;
  const struct call_node *nodes = tables.tree.nodes.items;
  if (nodes->child_count < 2 ||
      percent_of(nodes[nodes->first_child].total.of[SIDE_NEW], nodes->total.of[SIDE_NEW]) > 99)
    return;
  fprintf(stderr, "%u processes, all of which `tperf report --by pid` lists:\n",
          nodes->child_count);
  text_print_rows(&tables, &view);
  fputc('\n', stderr);
}

static void print_hottest(const struct text_report *tables, const struct profile *profile,
                          const struct view *view) {
  struct view whole = *view;
  whole.hides_tasks = false;
  whole.hidden_reasons = 0;
  print_processes(profile, view->event);
  text_print_causes(tables, profile, &whole);
  for (int by_total = 0; by_total <= 1 && tables->tree.samples[SIDE_NEW]; by_total++) {
    fprintf(stderr, "Hottest by %s %s%s:\n", by_total ? "total" : "self",
            tables->tree.is_time ? "time" : "count", view->hidden_reasons ? " on a CPU" : "");
    text_print_hottest(tables, by_total, NULL);
    fputc('\n', stderr);
  }
}

// Every wait ends in the same few functions, so these tables are of the running time alone.
static void print_hottest_beside_waits(const struct profile *profile, struct view view) {
  AUTO_TEXT_REPORT struct text_report running = {0};
  view.hidden_reasons = ~(1U << REASON_RUNNING);
  if (text_report_init(&running, profile, &view, style_of(ROWS)))
    print_hottest(&running, profile, &view);
}

static void print_kernel_share(const struct profile *profile) {
  double percent = percent_of(profile->kernel_samples, profile->samples);
  if (percent >= 1) fprintf(stderr, "%.0f%% of the samples are in the kernel.\n", percent);
}

// The copies of one stop tell no more than one sample does.
static void print_rare_stops(const struct profile *profile) {
  if (profile->copies_of_rare_stops <= profile->samples / 5) return;
  fputs(
      "Some threads could be stopped only seldom, so a few stacks stand for much of their time and "
      "the shares are rough; record for longer, or with sudo.\n",
      stderr);
}

static void print_duties(const struct runtime_shares *shares) {
  double collector = percent_of(shares->duties[DUTY_COLLECTOR], shares->total);
  double compilers = percent_of(shares->duties[DUTY_COMPILER], shares->total);
  if (collector >= 1)
    fprintf(stderr, "%.0f%% of the time is in the garbage collector.\n", collector);
  if (compilers >= 1)
    fprintf(stderr, "%.0f%% of the time is in the runtime's compilers.\n", compilers);
}

// False if none has a tenth of the weight.
static bool print_unread_runtimes(const struct runtime_shares *shares) {
  bool has_any = false;
  for (size_t i = 0; i < UNREAD_RUNTIME_COUNT; i++) {
    if (shares->unread[i] <= shares->total / 10) continue;
    fprintf(stderr, "%.0f%% of this is in %s, whose frames tperf does not read; %s.\n\n",
            percent_of(shares->unread[i], shares->total), unread_runtimes[i].name,
            unread_runtimes[i].remedy);
    has_any = true;
  }
  return has_any;
}

// All its threads together have used less than a third of one CPU.
static void offer_wall_clock(const struct record_summary *summary, const struct call_tree *tree) {
  enum { FEW_SAMPLES = 10, LEAST_MS = 100 };
  uint64_t used_ns = MAX(tree->nodes.items->total.of[SIDE_NEW],
                         summary->command ? summary->command->cpu_ns : summary->attached_cpu_ns);
  uint64_t duration_ms = summary->perf->base.duration_ms;
  if (duration_ms < LEAST_MS || used_ns >= duration_ms * NS_PER_MS / 3 || summary->totals.lost)
    return;
  if (summary->totals.written < FEW_SAMPLES) {
    fputs("The target hardly ran.", stderr);
  } else {
    fprintf(stderr, "The target mostly waited: it ran for %s of %s.", format_time(used_ns).text,
            format_time(duration_ms * NS_PER_MS).text);
  }
  fputs(" To see what it waits for, record with --wall.\n", stderr);
}

static void print_other_events(const struct profile *profile, uint32_t shown) {
  VECTOR_EACH (event, &profile->events) {
    if (!shown || event <= &profile->events.items[shown - 1] || !event->samples) continue;
    fputs("For another event:   tperf report -e", stderr);
    print_word(profile_text(profile, event->name));
    fputc('\n', stderr);
  }
}

static void offer_wait(void) {
  fputs("The command left processes running; add --wait to record until they have ended too.\n",
        stderr);
}

static void print_rotation(const struct record_summary *summary) {
  const struct rotation *rotation = &summary->perf->base.rotation;
  print_counts(summary, NULL);
  fprintf(stderr, "It is in %" PRIu64 " files", rotation->file_count);
  if (rotation->keep && rotation->file_count > rotation->keep)
    fprintf(stderr, ", of which the last %" PRIu64 " are kept", rotation->keep);
  fputs(".\n\nAll of them:         tperf report", stderr);
  print_word(rotation->stem);
  fputs(".*.pftrace\n", stderr);
  print_next_steps(summary->perf->base.part->output.name);
}

void record_summary_print(const struct perf_session *perf, const char *const *mine) {
  const struct record_summary whole = sum_up(perf), *summary = &whole;
  if (perf->base.options.part_ms) return print_rotation(summary);
  const struct profile *profile = &perf->base.part->profile;
  struct view view = {.event = profile_first_sampled_event(profile),
                      .hides_tasks = true,
                      .is_for_people = true,
                      .wants_only_sums = true,
                      .own_globs = mine};
  frame_owners_warn_of_unused_globs(&view, profile);
  AUTO_TEXT_REPORT struct text_report tables = {0};
  const struct call_tree *tree = &tables.tree;
  bool has_tree = text_report_init(&tables, profile, &view, style_of(ROWS));
  const struct profile_event *event =
      view.event ? &profile->events.items[view.event - 1] : profile->events.items;
  bool is_cpu_time =
      event && event->is_time && !event->has_waits && (view.event || !summary->totals.written);
  print_counts(summary, has_tree && is_cpu_time ? tree : NULL);
  if (summary->has_missed_descendants) offer_wait();
  if (has_tree) {
    if (summary->command && is_cpu_time) compare_with_cpu_time(summary, tree);
    struct runtime_shares shares = runtime_shares_find(profile, &view);
    print_rare_stops(profile);
    if (is_cpu_time) print_duties(&shares);
    if (is_cpu_time) print_kernel_share(profile);
    if (is_cpu_time) offer_wall_clock(summary, tree);
    if (!strcmp(tree->unit, WALL_EVENT_NAME)) {
      fputs("Over all threads", stderr);
      text_print_states(tree, SIDE_NEW, stderr);
      fputs(". `tperf report -e on-cpu` or `-e off-cpu` shows either.\n", stderr);
    }
    fputc('\n', stderr);
    if (view.event && event && event->has_waits) print_hottest_beside_waits(profile, view);
    if (view.event && event && !event->has_waits) print_hottest(&tables, profile, &view);
    print_gaps_in_stacks(profile, tree, print_unread_runtimes(&shares));
  }
  print_other_events(profile, view.event);
  print_next_steps(perf->base.part->output.name);
}

static void print_heap_table(const struct profile *profile, enum heap_measure measure,
                             const char *title, struct view view, bool is_last) {
  view.event = profile->heap_events[measure];
  view.wants_only_sums = true;
  AUTO_TEXT_REPORT struct text_report tables = {0};
  if (!text_report_init(&tables, profile, &view, style_of(measure == HEAP_SPACE ? ROWS : 3)))
    return;
  uint64_t weight = tables.tree.nodes.items->total.of[SIDE_NEW];
  fprintf(stderr, "%s: %s in all\n%s", title, format_weight(&tables.tree, weight).text,
          weight ? "" : "\n");
  text_print_causes(&tables, profile, &view);
  if (!is_last) return;
  struct runtime_shares shares = runtime_shares_find(profile, &view);
  print_gaps_in_stacks(profile, &tables.tree, print_unread_runtimes(&shares));
}

static const char *guess_the_rest(const struct heap_growth *growth, bool is_attached) {
  enum { BYTES_PER_THREAD = 256 * KIB };
  int64_t half = (growth->grown_bytes - growth->explained_bytes) / 2;
  if (growth->freed_bytes > half) return "freed memory that the allocator has not given back";
  if (growth->threads * BYTES_PER_THREAD > half) return "the stacks of new threads";
  return is_attached ? "in blocks and mappings that were made before, and are only now used"
                     : "the program's own data and stacks, and the allocator's overhead";
}

static void print_resident_growth(const struct heap_session *heap) {
  struct heap_growth growth =
      heap_instance_count_processes(session_instance(&heap->base, 0)).growth;
  if (MAX(growth.grown_bytes, growth.explained_bytes) < (int64_t)MIB) return;
  fprintf(stderr, "When last measured, resident memory had %s by %s, and the profile explained %s",
          growth.grown_bytes < 0 ? "shrunk" : "grown",
          text_of_weight(false, true, llabs(growth.grown_bytes)).text,
          text_of_weight(false, true, growth.explained_bytes).text);
  if (growth.explained_bytes > growth.grown_bytes + growth.grown_bytes / 10) {
    fputs(
        ".\nBlocks count in full, also if they are not yet written or take the place of freed "
        "memory.\n",
        stderr);
  } else {
    fprintf(stderr, " (%.0f%%).\n",
            MIN(percent_of(growth.explained_bytes, growth.grown_bytes), 100));
    if (growth.grown_bytes - growth.explained_bytes > MAX(growth.grown_bytes / 20, (int64_t)MIB))
      fprintf(stderr, "The rest is likely to be %s.\n",
              guess_the_rest(&growth, !heap->base.options.command));
  }
  if (growth.file_bytes > MAX(growth.grown_bytes / 4, (int64_t)(16 * MIB)))
    fprintf(stderr, "Mapped files added %s, which the kernel can take back.\n",
            text_of_weight(false, true, growth.file_bytes).text);
}

// False if there is no profile to show.
static bool print_heap_counts(const struct heap_session *heap) {
  const struct session *session = &heap->base;
  const struct instance *instance = session_instance(session, 0);
  const struct own_allocator *allocator = heap->preload.own_allocator;
  struct heap_process_counts counts = heap_instance_count_processes(instance);
  uint64_t processes = counts.processes;
  const char *program = session->options.command ? *session->options.command : "the process";
  if (allocator)
    log_line("warning: %s has its own allocator, %s, so " HEAP_ONLY_MAPPINGS
             ". For single blocks, %s",
             program, allocator->name, allocator->remedy);
  if (!processes && !counts.turned_away && session->options.command) {
    log_line(
        "warning: %s never loaded the heap profiler's library; give a 64-bit program that is "
        "linked dynamically with glibc",
        program);
    return false;
  }
  if (session->options.is_quiet) return false;
  fprintf(stderr,
          "\nSampled %" PRIu64 " allocations of %" PRIu64
          " process%s in %.2f s; the trace has %" PRIu64 " KiB.\n",
          instance->totals.written, processes, processes == 1 ? "" : "es",
          (double)session->duration_ms / 1e3, howmany(session->written_bytes, KIB));
  if (!heap->config.dumps_at_peak) print_resident_growth(heap);
  if (heap->has_missed_descendants && session_may_miss_descendants(session)) offer_wait();
  return true;
}

void record_summary_print_heap(const struct heap_session *heap, struct suppressions suppressions,
                               const char *const *mine) {
  const struct profile *profile = &heap->base.part->profile;
  bool is_peak = heap->config.dumps_at_peak;
  if (!print_heap_counts(heap)) return;
  suppressions.hides_runtimes = !is_peak;
  AUTO_FREE bool *hidden_stacks = suppressions_find(&suppressions, profile);
  struct view all = {.is_for_people = true, .own_globs = mine}, kept = all;
  kept.hidden_stacks = hidden_stacks;
  frame_owners_warn_of_unused_globs(&all, profile);
  if (profile->heap_events[HEAP_SPACE]) {
    fputc('\n', stderr);
    print_processes(profile, profile->heap_events[HEAP_ALLOC_SPACE]);
    print_heap_table(profile, HEAP_SPACE, is_peak ? "Held at the peak" : "Not freed by the end",
                     kept, is_peak);
    if (!is_peak)
      print_heap_table(profile, HEAP_ALLOC_OBJECTS, "Top allocators by blocks", all, false);
    if (!is_peak) print_heap_table(profile, HEAP_ALLOC_SPACE, "Top allocators by bytes", all, true);
  }
  print_next_steps(heap->base.part->output.name);
}
