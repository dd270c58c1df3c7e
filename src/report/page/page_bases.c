#include "src/report/page/page_bases.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/analysis/diff_verdict.h"

// Each basis takes a pass over both profiles, so their number must be bounded.
enum { MAX_PARTS = 50 };

// Null names leave the page's own filters as they are.
static bool print_basis(const struct page *page, const char *process, const char *thread,
                        FILE *out) {
  struct view views[SIDE_COUNT];
  struct diff_basis basis;
  for (int side = 0; side < SIDE_COUNT; side++) {
    views[side] = *page->views[side];
    views[side].process = process ?: views[side].process;
    views[side].thread = thread ?: views[side].thread;
  }
  if (!diff_basis_find(&basis, page->profiles, (const struct view *[]){views, views + 1}))
    return false;
  fprintf(out,
          "{\"samples\":[%" PRIu64 ",%" PRIu64
          "],\"scale\":%.17g,\"scaleVariance\":%.17g,\"isByShare\":%d,\"isAmbiguous\":%d",
          basis.samples[SIDE_NEW], basis.samples[SIDE_OLD], basis.scale, basis.scale_variance,
          basis.is_by_share, basis.is_ambiguous);
  const char *const members[][2] = {{"process", process}, {"thread", thread}};
  for (size_t i = 0; i < COUNT_OF(members) && members[i][1]; i++) {
    fprintf(out, ",\"%s\":", members[i][0]);
    if (!text_print_json(members[i][1], out)) return false;
  }
  fputs(",\"headline\":", out);
  return text_print_json(diff_headline(&basis).text, out) && fputc('}', out);
}

// A part that is all of what holds it needs no basis of its own.
static bool print_part(const struct page *page, struct page_thread part, uint64_t holder,
                       uint64_t whole, FILE *out) {
  if (part.weight == holder || part.weight < whole / MAX_PARTS + 1) return true;
  fputc(',', out);
  return print_basis(page, part.process, part.name, out);
}

static int compare_processes(const void *left, const void *right) {
  return strcmp(((const struct page_thread *)left)->process,
                ((const struct page_thread *)right)->process);
}

bool page_bases_print(const struct page *page, struct page_thread *threads, size_t count,
                      FILE *out) {
  uint64_t whole = 0;
  for (size_t i = 0; i < count; i++) whole += threads[i].weight;
  qsort(threads, count, sizeof *threads, compare_processes);
  fprintf(out, ",\"marks\":[\"%s\",\"%s\",\"%s\"],\"diffBases\":[", diff_verdict_mark(DIFF_CHANGED),
          diff_verdict_mark(DIFF_IN_STEP), diff_verdict_mark(DIFF_NOISE));
  bool is_done = print_basis(page, NULL, NULL, out);
  for (size_t first = 0, end = 0; is_done && first < count; first = end) {
    struct page_thread process = {.process = threads[first].process};
    while (end < count && !compare_processes(&process, &threads[end]))
      process.weight += threads[end++].weight;
    is_done = print_part(page, process, whole, whole, out);
    for (size_t i = first; is_done && i < end; i++)
      is_done = print_part(page, threads[i], process.weight, whole, out);
  }
  fputc(']', out);
  return is_done;
}
