// A trace file, into each format of report.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/report/analysis/unfolding.h"
#include "src/report/formats.h"
#include "src/report/read/packet_reader.h"
#include "src/report/text/text.h"
#include "test/fuzz/fuzzer.h"

static void report(const struct profile *profile, const struct view *view, FILE *out) {
  struct call_tree tree = {0};
  struct text_report text = {0};
  if (call_tree_add(&tree, profile, view, SIDE_NEW) && call_tree_finish(&tree) &&
      text_report_init(&text, &tree,
                       (struct text_style){out, .max_rows = 5, .max_name_bytes = 20})) {
    format_causes(&text, profile, view);
    format_hottest(&text, false, NULL);
    format_tree(&text, false);
    struct diff_basis basis;
    if (diff_basis_find(&basis, (const struct profile *[]){profile, profile},
                        (const struct view *[]){view, view}))
      format_changes(&text, &basis, true);
    free(unfolding_find(profile, view, "m*"));
    format_folded(&tree, out);
    format_html(&(struct page){{profile}, {view}, .filters = ""}, out);
    format_pprof(profile, view, out);
  }
  text_report_deinit(&text);
  call_tree_deinit(&tree);
}

FUZZ() {
  static FILE *out;
  if (!out) out = fopen("/dev/null", "w");
  int fd = memfd_create("trace", 0);
  if (pwrite(fd, in.at, in.left, 0) < 0) abort();
  packet_reader_peek_start(dup(fd));
  lseek(fd, 0, SEEK_SET);
  struct profile profile = {0};
  struct packet_reader reader = {&profile, .options = {.by_thread = true,
                                                       .timeline_intervals = MAX_INTERVALS,
                                                       .from_ns = in.left % 2 * 1000000,
                                                       .to_ns = in.left % 3 * 300000000}};
  if (trace_stream_read(fd, "trace", packet_reader_visit, &reader, &(struct error){0}) &&
      profile.events.count) {
    report(&profile,
           &(struct view){.event = 1,
                          .by_line = true,
                          .group = GROUP_THREAD,
                          .own_globs = (const char *[]){"a*", NULL}},
           out);
    report(&profile, &(struct view){.event = 1, .is_tidy = true, .group = GROUP_PID}, out);
  }
  packet_reader_deinit(&reader);
  profile_deinit(&profile);
}
