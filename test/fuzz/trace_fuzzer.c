// A trace file, into each format of report.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/report/formats.h"
#include "test/fuzz/fuzzer.h"

static void write_report(const char *format_name, struct report_options options, char *path,
                         bool is_diff) {
  const struct report_format *format = report_format_named(format_name);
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
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  struct report_options plain = {
      .reading = {.from_ns = in.left % 2 * 1000000, .to_ns = in.left % 3 * 300000000},
      .style = {out, .max_rows = 5, .max_name_bytes = 20}};
  struct report_options tree = plain, timeline = plain, function = plain;
  tree.shows_tree = tree.view.by_line = true;
  tree.view.group = GROUP_THREAD;
  tree.view.own_globs = (const char *[]){"a*", NULL};
  timeline.shows_timeline = true;
  function.function = "m*";
  function.view.group = GROUP_PID;
  // An annotation would open the files that the trace names.
  for (const struct report_format *format = report_formats; format->name; format++)
    if (format->write != write_annotation)
      write_report(format->name, in.left % 5 ? plain : tree, path, false);
  write_report("text", tree, path, false);
  write_report("text", timeline, path, false);
  write_report("text", function, path, false);
  write_report(in.left % 7 < 4 ? "text" : "html", plain, path, true);
}
