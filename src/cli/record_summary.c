#include "src/cli/record_summary.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/cli/arguments.h"
#include "src/cli/commands.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/report/formats.h"
#include "src/tracing/event_names.h"

enum { ROWS = 8, NAME_COLUMNS = 72 };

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

static void print_capture(const struct record_summary *summary) {
  if (summary->stop_reason) {
    stop_choice_print(summary->stop_reason,
                      summary->profile->events.count && summary->profile->events.items->has_waits);
    return;
  }
  if (!summary->capture) {
    fputs("Captured by BPF.\n", stderr);
    return;
  }
  fprintf(stderr, "%s by perf, not BPF, since %s.\n",
          summary->bpf_sources ? "Captured in part" : "Captured",
          summary->capture->obstacle.message);
}

static void print_counts(const struct record_summary *summary, const struct call_tree *cpu_time) {
  const struct sample_totals *totals = &summary->totals;
  uint64_t own_loss = totals->lost;
  bool is_shared = totals->lost && summary->samples_others;
  bool is_estimate = is_shared && estimate_own_loss(summary, cpu_time, &own_loss);
  fprintf(stderr,
          "\nKept %" PRIu64 " samples and lost %s%" PRIu64 " in %.2f s; the trace has %" PRIu64
          " KiB.\n",
          totals->written, is_shared && !is_estimate ? "up to " : "", own_loss + totals->skipped,
          (double)summary->duration_ms / 1e3, howmany(summary->written_bytes, KIB));
  print_capture(summary);
  if (totals->lost && summary->stop_reason) {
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
    if (!summary->has_priority)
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
    fprintf(stderr,
            "%.2f s were in the kernel, which this user may not sample; use sudo, or: sudo sysctl "
            "kernel.perf_event_paranoid=1\n",
            kernel);
    gap -= kernel;
  }
  const struct sample_totals *totals = &summary->totals;
  if (gap <= least) return;
  if (totals->lost || totals->skipped || summary->losses.throttled_ns ||
      summary->losses.missed_periods + summary->losses.skipped_samples > totals->written / 20) {
    fprintf(stderr, "%.2f s are missing, from the loss or throttling above.\n", gap);
  } else if (summary->stop_reason) {
    fprintf(stderr,
            "%.2f s are missing, of tasks that were too short to be met running; raise -F.\n", gap);
  } else if (summary->is_inherited) {
    fprintf(stderr,
            "%.2f s are missing: each task's last part of a period goes unsampled; raise -F, or "
            "use sudo without --inherit.\n",
            gap);
  } else {
    fprintf(stderr,
            "%.2f s are missing: the event's modifiers or CPUs left them out, or they fell between "
            "samples.\n",
            gap);
  }
}

static void print_gaps_in_stacks(const struct profile *profile, const struct call_tree *tree) {
  uint64_t unnamed = 0, all = tree->nodes.items[0].total.of[SIDE_NEW], most = 0;
  AUTO_FREE uint64_t *by_module = calloc(tree->names.ids.highest + (size_t)1, sizeof *by_module);
  uint32_t worst = 0;
  for (size_t i = 1; by_module && i < tree->nodes.count; i++) {
    const struct call_node *node = &tree->nodes.items[i];
    const struct call_function *function = &tree->functions.items[node->function];
    if (!function->is_unnamed) continue;
    unnamed += node->self.of[SIDE_NEW];
    by_module[function->module] += node->self.of[SIDE_NEW];
    if (by_module[function->module] > most) most = by_module[worst = function->module];
  }
  AUTO_FREE char *module = text_for_terminal(call_tree_name(tree, worst));
  if (module && unnamed > all / 10) {
    const char *cure =
        !strcmp(module, "[jit]") ? "Have the runtime write a JIT map or a jitdump. Start Node with "
                                   "NODE_OPTIONS=\"" NODE_NAMING_FLAGS
                                   "\",\nand .NET with DOTNET_PerfMapEnabled=1."
        : !strcmp(module, "kernel") ? "Record with sudo, and with kernel.kptr_restrict at most 1."
                                    : "Install its debug package (NAME-dbgsym or NAME-dbg) or set "
                                      "DEBUGINFOD_URLS, then run `tperf symbolize`.";
    fprintf(stderr, "\n%.0f%% of this is in code with no name, mostly in %s.\n%s\n",
            100.0 * (double)unnamed / (double)all, module, cure);
  }
  if (profile->unfinished > MAX(profile->samples / 20, 4)) {
    fprintf(stderr,
            "\n%.0f%% of the stacks are not whole; `tperf report --tree` shows the reason at each "
            "one's root.\n",
            100.0 * (double)profile->unfinished / (double)profile->samples);
  }
}

static void print_next_steps(const char *output) {
  AUTO_FREE char *name = text_for_terminal(output);
  if (!name || !strcmp(name, "-")) return;
  const char *quote = strpbrk(name, " \"$&()*;<>?[]|") ? "'" : "";
  fprintf(stderr,
          "\nIn the Perfetto UI:  tperf open %s%s%s\nAs a flame graph:    tperf report %s%s%s -o "
          "flame.html\n",
          quote, name, quote, quote, name, quote);
}

static struct text_style summary_style(void) {
  return (struct text_style){stderr, arguments_allow_color(stderr), ROWS,
                             .max_name_columns = NAME_COLUMNS, .hides_trunk = true};
}

void record_summary_offer_wait(void) {
  fputs("The command left processes running; add --wait to record until they have ended too.\n",
        stderr);
}

void record_summary_print(const struct record_summary *summary) {
  const struct profile *profile = summary->profile;
  struct view view = {.event = profile_first_sampled_event(profile)};
  struct text_style style = summary_style();
  struct call_tree tree = {0};
  bool has_tree = call_tree_add(&tree, profile, &view, SIDE_NEW) && call_tree_finish(&tree);
  bool is_cpu_time = view.event ? tree.is_time && !profile->events.items[view.event - 1].has_waits
                                : !summary->totals.written && profile->events.count &&
                                      profile->events.items->is_time;
  print_counts(summary, has_tree && is_cpu_time ? &tree : NULL);
  if (summary->has_missed_descendants) record_summary_offer_wait();
  if (has_tree) {
    if (summary->command && is_cpu_time) compare_with_cpu_time(summary, &tree);
    if (!strcmp(tree.unit, WALL_EVENT_NAME)) {
      fputs("Over all threads", stderr);
      format_states(&tree, SIDE_NEW, stderr);
      fputs(". `tperf report -e on-cpu` or `-e off-cpu` shows either.\n", stderr);
    }
    for (int by_total = 0; view.event && by_total <= 1; by_total++) {
      fprintf(stderr, "\nHottest by %s %s:\n", by_total ? "total" : "self",
              tree.is_time ? "time" : "count");
      format_hottest(&tree, &style, by_total);
    }
    print_gaps_in_stacks(profile, &tree);
  }
  call_tree_deinit(&tree);
  print_next_steps(summary->output);
}

void record_summary_print_heap(const struct profile *profile, bool is_peak, const char *output) {
  const struct {
    enum heap_measure measure;
    const char *title;
  } tables[] = {{HEAP_SPACE, is_peak ? "Held at the peak" : "Top leaks, not freed by the end"},
                {HEAP_ALLOC_SPACE, "Top allocators"}};
  struct text_style style = summary_style();
  style.hides_callers = true;
  for (size_t i = 0, count = is_peak ? 1 : 2; i < count && profile->heap_events[0]; i++) {
    struct call_tree tree = {0};
    if (call_tree_add(&tree, profile,
                      &(struct view){.event = profile->heap_events[tables[i].measure]}, SIDE_NEW) &&
        call_tree_finish(&tree)) {
      uint64_t bytes = tree.nodes.items[0].total.of[SIDE_NEW];
      fprintf(stderr, "\n%s: %s in all\n", tables[i].title, format_weight(&tree, bytes).text);
      if (bytes) format_hottest(&tree, &style, false);
      if (i + 1 == count) print_gaps_in_stacks(profile, &tree);
    }
    call_tree_deinit(&tree);
  }
  print_next_steps(output);
}
