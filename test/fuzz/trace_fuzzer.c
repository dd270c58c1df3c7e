// A trace or another tool's profile, into any format of report.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/report/formats.h"
#include "test/fuzz/fuzzer.h"

static void write_report(const struct report_format *format, struct report_options options,
                         char *path, bool is_diff) {
  struct report report = {.options = options};
  for (int side = 0; side <= is_diff; side++)
    if (!VECTOR_PUSH(&report.options.traces[side], path)) abort();
  report_format_prepare(format, &report.options);
  struct error error;
  if (report_read(&report, &error)) format->write(&report, &error);
  report_deinit(&report);
}

FUZZ() {
  static FILE *out;
  if (!out) out = fopen("/dev/null", "w");
  AUTO_CLOSE int fd = memfd_create("trace", 0);
  if (pwrite(fd, in.at, in.left, 0) < 0) abort();
  packet_reader_peek_start(dup(fd));
  trace_stream_peek_end(fd);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  // The input's length makes the choices, so that each run reads it only once or twice.
  size_t count = 1, choice = hash_mix(in.left);
  while (report_formats[count].name) count++;
  const struct report_format *format = &report_formats[choice % count];
  // An annotation would open the files that the trace names. Text has the most kinds of report.
  if (format->write == write_annotation || choice / count % 2) format = report_formats;
  size_t kind = choice / count / 2 % 8;
  struct report_options options = {
      .reading = {.from_ns = in.left % 2 * 1000000, .to_ns = in.left % 3 * 300000000},
      .view = {.by_line = kind == 1,
               .group = kind == 1   ? GROUP_THREAD
                        : kind == 2 ? GROUP_PID
                                    : GROUP_NONE,
               .own_globs = kind == 1 ? (const char *[]){"a*", NULL} : NULL},
      .function = kind == 2 ? "m*" : NULL,
      .has_runs = kind == 4,
      .has_gate = kind == 4 && format->is_for_people && in.left % 5,
      .wants_wakers = kind == 5,
      .style = {out, .max_rows = 5, .max_name_bytes = 20},
      .shows_tree = kind == 1,
      .shows_timeline = kind == 3,
      .shows_slowest = kind == 6};
  write_report(format, options, path, kind == 4 && !format->diff_refusal);
}
