#include "src/profiling/perf/capture_choice.h"

#include "src/profiling/capture/bpf/copier.h"
#include "src/profiling/capture/perf/perf_capture.h"
#include "src/profiling/capture/ptrace/stop_capture.h"

static bool open_with_bpf(struct capture *capture, const struct capture_config *config,
                          struct capture_outcome *outcome) {
  const char *obstacle = config->method == CAPTURE_PERF ? "perf's copy was asked for"
                                                        : bpf_copier_find_obstacle(config);
  if (obstacle) return error_set(&outcome->obstacle, "%s", obstacle);
  bool has_copier;
  if (perf_capture_open_events(capture, bpf_copier_create, &has_copier, &outcome->obstacle))
    return true;
  // Some kinds of tracepoint, such as a kprobe, take no program of ours.
  const struct event_spec *timebase = config->events.items;
  outcome->is_fallback = !has_copier || !(timebase->tracepoint || timebase->raw);
  return false;
}

struct capture *capture_choice_open(struct capture_config *config, struct capture_sink *sink,
                                    uv_loop_t *loop, struct trace_notes *notes,
                                    struct capture_outcome *outcome, struct error *error) {
  if (config->method == CAPTURE_STOP) {
    if (config->off_cpu) config->frequency = STOP_DEFAULT_FREQUENCY;
    *outcome = (struct capture_outcome){.method = CAPTURE_STOP};
    return stop_capture_open(config, sink, loop, notes, error);
  }
  struct capture *capture = perf_capture_create(config, sink, loop, notes, error);
  if (!capture) return NULL;
  *outcome = (struct capture_outcome){.method = CAPTURE_BPF};
  if (open_with_bpf(capture, config, outcome)) return capture;
  outcome->method = CAPTURE_PERF;
  // A fault of the config shows here too, and is the better thing to report.
  if (perf_capture_open_events(capture, NULL, &(bool){false}, error)) {
    if (config->method != CAPTURE_BPF || !outcome->is_fallback) return capture;
    error_set(error, "cannot capture by BPF: %.500s; or leave the capture at auto",
              outcome->obstacle.message);
  }
  capture->operations->close(capture);
  return NULL;
}

void capture_choice_note(const struct capture_outcome *outcome, struct trace_notes *notes) {
  AUTO_BUFFER struct buffer text = {0};
  trace_notes_figures(
      notes,
      outcome->method == CAPTURE_BPF ? "capture: bpf"
      : outcome->method == CAPTURE_STOP
          ? "capture: stop"
          : buffer_format(&text, "capture: perf, not BPF, since %s", outcome->obstacle.message),
      NULL, 0);
}
