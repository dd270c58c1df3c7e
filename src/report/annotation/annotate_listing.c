#include <inttypes.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/profiling/frames/short_name.h"
#include "src/report/annotation/annotate_code.h"
#include "src/report/model/source_file.h"

// A listing of more rows than these shows only those near a warm one.
enum { SHORT_LISTING_ROWS = 60, NEAR_ROWS = 3, MAX_NAME_BYTES = 60 };
#define WARM_PERCENT 0.5

struct listing {
  const struct annotation *annotation;
  const struct report_options *options;
  uint64_t whole;
  FILE *out;
  struct source_file source;  // The last one that was printed.
  uint32_t source_name;
};

static const char *text_of(const struct listing *listing, uint32_t id) {
  return profile_text(listing->annotation->profile, id);
}

static void print_name(const struct listing *listing, const char *before, uint32_t id) {
  AUTO_BUFFER struct buffer name = {0};
  size_t max_bytes = listing->options->style.max_name_bytes ? MAX_NAME_BYTES : 0;
  fprintf(listing->out, "%s%s", before,
          short_name_for_terminal(text_of(listing, id), NAME_SHORT, max_bytes, &name));
}

static void print_shares(const struct listing *listing, uint64_t self, uint64_t total) {
  double percent = percent_of(total, listing->whole);
  text_set_color(&listing->options->style, percent >= 5 ? "31" : "0");
  for (int i = 0; i < 2; i++) {
    double share = percent_of(i ? total : self, listing->whole);
    if (share >= LEAST_PERCENT) fprintf(listing->out, "%5.1f%% ", share);
    if (share < LEAST_PERCENT) fprintf(listing->out, "%7s", "");
  }
  text_set_color(&listing->options->style, "0");
}

// If no row of a long listing is warm, those with any weight are.
static uint64_t least_warm_weight(const struct listing *listing, const struct code_row *rows,
                                  size_t count) {
  uint64_t heaviest = 0;
  for (size_t i = 0; i < count; i++) heaviest = MAX(heaviest, rows[i].total);
  return MAX(MIN((uint64_t)((double)listing->whole * WARM_PERCENT / 100), heaviest), 1);
}

typedef void row_printer(const struct listing *listing, const struct code_row *row,
                         const struct code_row *previous);

static void print_rows(const struct listing *listing, const struct code_row *rows, size_t count,
                       row_printer *print) {
  uint64_t least = least_warm_weight(listing, rows, count);
  const struct code_row *previous = NULL;
  size_t own = 0;
  for (size_t i = 0; i < count; i++) own += !rows[i].is_host_code;
  for (size_t i = 0; i < count; i++) {
    bool is_shown = listing->options->shows_all_code || own <= SHORT_LISTING_ROWS;
    for (size_t j = i - MIN(i, NEAR_ROWS); j < MIN(i + NEAR_ROWS + 1, count); j++)
      is_shown |= rows[j].total >= least;
    if (!is_shown || rows[i].is_host_code) continue;
    if (previous && previous + 1 != &rows[i]) fprintf(listing->out, "%14s%6s\n", "", "…");
    print(listing, &rows[i], previous);
    previous = &rows[i];
  }
}

static void print_line(const struct listing *listing, const struct code_row *row,
                       const struct code_row *previous UNUSED) {
  AUTO_FREE char *text = source_file_line(&listing->source, row->line);
  if (!listing->source.lines.count && !row->total) return;
  print_shares(listing, row->self, row->total);
  fprintf(listing->out, "%6u  %s\n", row->line, text ?: "");
}

static void open_source(struct listing *listing, uint32_t file, uint32_t last_line) {
  const struct annotation *annotation = listing->annotation;
  const char *path = text_of(listing, file);
  const char *binary = profile_module_path(annotation->profile, annotation->module);
  source_file_deinit(&listing->source);
  listing->source = (struct source_file){
      .clues = {annotation->function, last_line, binary, annotation->built_at_ns}};
  listing->source_name = file;
  if (!source_file_open(&listing->source, path, listing->options->source_folders)) {
    log_line("warning: the source file %s is missing; give its folder with --source-dir", path);
  } else if (listing->source.doubt) {
    source_file_warn_of_doubt(&listing->source);
  } else if (annotation->built_at_ns && listing->source.changed_at_ns > annotation->built_at_ns) {
    log_line("warning: %s is newer than the code that was recorded, so its lines may have moved",
             listing->source.path.data);
  }
}

// From a little before the function's first line with code to a little after its last.
static bool print_source(struct listing *listing, uint32_t file) {
  enum { MARGIN = 2, MAX_LINES = 1 << 20 };
  const code_rows *lists[] = {&listing->annotation->hits, &listing->annotation->instructions};
  uint32_t first = UINT32_MAX, last = 0;
  for (size_t i = 0; i < COUNT_OF(lists); i++) {
    VECTOR_EACH (row, lists[i]) {
      if (row->file != file || !row->line || row->line > MAX_LINES) continue;
      first = MIN(first, row->line);
      last = MAX(last, row->line);
    }
  }
  if (!last) return true;
  open_source(listing, file, last);
  first -= MIN(first - 1, MARGIN);
  last += last + 1 < listing->source.lines.count;
  size_t count = last - first + 1;
  AUTO_FREE struct code_row *rows = calloc(count, sizeof *rows);
  if (!rows) return false;
  for (size_t i = 0; i < count; i++) rows[i].line = first + i;
  VECTOR_EACH (hit, lists[0]) {
    if (hit->file != file || hit->line - first >= count) continue;
    rows[hit->line - first].self += hit->self;
    rows[hit->line - first].total += hit->total;
  }
  AUTO_FREE char *path = text_for_terminal((const char *)listing->source.path.data ?: "");
  fputc('\n', listing->out);
  text_print_heading(&listing->options->style, "%6s %6s %6s  %s", "Self", "Total", "Line",
                     path ?: "");
  print_rows(listing, rows, count, print_line);
  return true;
}

static void print_place(const struct listing *listing, uint32_t file, uint32_t line) {
  text_print(listing->out, "", text_last_path_part(text_of(listing, file)), ":");
  fprintf(listing->out, "%u", line);
}

// Where the instruction comes from, if the one before came from elsewhere.
static void print_origin(const struct listing *listing, const struct code_row *row,
                         const struct code_row *previous) {
  if (row->is_inlined && row->host && (!previous || previous->host != row->host)) {
    fprintf(listing->out, "%14s", "");
    print_name(listing, "Inlined into ", row->host);
    fputs(":\n", listing->out);
  }
  if (!row->file || (previous && previous->file == row->file && previous->line == row->line &&
                     previous->inlined.function == row->inlined.function))
    return;
  text_set_color(&listing->options->style, "2");
  fprintf(listing->out, "%14s", "");
  print_place(listing, row->file, row->line);
  if (row->inlined.function) {
    print_name(listing, ", inlined from ", row->inlined.function);
    fputs(" at ", listing->out);
    print_place(listing, row->inlined.file, row->inlined.number);
  } else if (row->file == listing->source_name) {
    AUTO_FREE char *text = source_file_line(&listing->source, row->line);
    if (text && *text) fprintf(listing->out, "  %s", text + strspn(text, " "));
  }
  text_set_color(&listing->options->style, "0");
  fputc('\n', listing->out);
}

static void print_instruction(const struct listing *listing, const struct code_row *row,
                              const struct code_row *previous) {
  print_origin(listing, row, previous);
  print_shares(listing, row->self, row->total);
  fprintf(listing->out, "%c %8" PRIx64 "  %s", row->is_jump_target ? '>' : ' ', row->address,
          text_of(listing, row->text));
  if (row->target_name) print_name(listing, "  <", row->target_name);
  fputs(row->target_name ? ">\n" : "\n", listing->out);
}

bool annotate_listing_print(const struct annotation *annotation,
                            const struct report_options *options, uint64_t whole) {
  struct listing listing = {annotation, options, whole, .out = options->style.out};
  struct hash_map printed = {0};
  bool is_done = true;
  VECTOR_EACH (hit, &annotation->hits) {
    if (is_done && hit->file && !hash_map_get_id(&printed, hit->file))
      is_done = hash_map_put_id(&printed, hit->file, 1) && print_source(&listing, hit->file);
  }
  if (!listing.source_name)
    log_line("warning: %s has no source lines; build it with -g, or install its debug package",
             annotation->function);
  if (annotation->instructions.count) {
    fputc('\n', listing.out);
    text_print_heading(&options->style, "%6s %6s %10s  %s", "Self", "Total", "Address",
                       "Instruction (> marks the target of a jump)");
    print_rows(&listing, annotation->instructions.items, annotation->instructions.count,
               print_instruction);
  }
  hash_map_deinit(&printed);
  source_file_deinit(&listing.source);
  return is_done;
}
