#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/page/page.h"

// Each basis takes a pass over both profiles, so their number must be bounded.
enum { MAX_PARTS = 50 };

// Null names leave the page's own filters as they are.
static bool print_basis(const struct report *report, const char *process, const char *thread,
                        FILE *out) {
  struct view views[SIDE_COUNT];
  struct diff_basis basis;
  for (int side = 0; side < SIDE_COUNT; side++) {
    views[side] = report->views[side];
    views[side].process = process ?: views[side].process;
    views[side].thread = thread ?: views[side].thread;
  }
  if (!diff_basis_find(&basis, report->profiles, views)) return false;
  fprintf(out,
          "{\"samples\":[%" PRIu64 ",%" PRIu64
          "],\"scale\":%.17g,\"scaleVariance\":%.17g,\"isByShare\":%d,\"isAmbiguous\":%d",
          basis.samples[SIDE_NEW], basis.samples[SIDE_OLD], basis.scale, basis.scale_variance,
          basis.is_by_share, basis.is_ambiguous);
  if (process) text_print_json(out, ",\"process\":", process);
  if (thread) text_print_json(out, ",\"thread\":", thread);
  AUTO_BUFFER struct buffer headline = {0};
  text_print_json(out, ",\"headline\":", text_of_basis(&basis, &headline));
  fputc('}', out);
  return !headline.failed;
}

// A part that is all of what holds it needs no basis of its own.
static bool print_part(const struct report *report, struct page_thread part, uint64_t holder,
                       uint64_t whole, FILE *out) {
  if (part.weight == holder || part.weight < whole / MAX_PARTS + 1) return true;
  fputc(',', out);
  return print_basis(report, part.process, part.name, out);
}

static int compare_processes(const void *left, const void *right) {
  return strcmp(((const struct page_thread *)left)->process,
                ((const struct page_thread *)right)->process);
}

bool page_bases_print(const struct report *report, struct page_thread *threads, size_t count,
                      FILE *out) {
  uint64_t whole = 0;
  for (size_t i = 0; i < count; i++) whole += threads[i].weight;
  qsort(threads, count, sizeof *threads, compare_processes);
  fprintf(out,
          ",\"diffRules\":{\"leastDeviations\":%d,\"leastChange\":%g,\"drift\":%g,\"lightShare\":%"
          "g,\"startUpShare\":%g}",
          DIFF_LEAST_DEVIATIONS, DIFF_LEAST_CHANGE, DIFF_DRIFT, DIFF_LIGHT_SHARE,
          DIFF_START_UP_SHARE);
  fprintf(out, ",\"marks\":[\"%s\",\"%s\",\"%s\"],\"diffBases\":[", text_of_verdict(DIFF_CHANGED),
          text_of_verdict(DIFF_IN_STEP), text_of_verdict(DIFF_NOISE));
  bool is_done = print_basis(report, NULL, NULL, out);
  for (size_t first = 0, end = 0; is_done && first < count; first = end) {
    struct page_thread process = {.process = threads[first].process};
    while (end < count && !compare_processes(&process, &threads[end]))
      process.weight += threads[end++].weight;
    is_done = print_part(report, process, whole, whole, out);
    for (size_t i = first; is_done && i < end; i++)
      is_done = print_part(report, threads[i], process.weight, whole, out);
  }
  fputc(']', out);
  return is_done;
}
