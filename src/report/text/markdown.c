// The format `markdown`: a summary and one table, as for a pull request.
#include <inttypes.h>
#include <math.h>

#include "src/report/text/text.h"

// In a code span nothing is markup, a link or a mention. Its fence is longer than any in the text.
// A bar would end a cell even there, unless a backslash comes before it, and so a backslash is
// spelled out where it would undo that.
static void print_code(FILE *out, const char *before, const char *bytes, const char *after) {
  AUTO_FREE char *text = text_for_terminal(bytes);
  size_t longest = 0;
  for (const char *at = text; at && *at; at++) longest = MAX(longest, strspn(at, "`"));
  fputs(before, out);
  for (size_t i = 0; i <= longest; i++) fputc('`', out);
  if (longest) fputc(' ', out);
  for (const char *at = text; at && *at; at++) {
    if (*at == '|') fputc('\\', out);
    fputc(*at, out);
    if (*at == '\\' && at[1] == '|') fputs("x5c", out);
  }
  if (longest || !*bytes) fputc(' ', out);
  for (size_t i = 0; i <= longest; i++) fputc('`', out);
  fputs(after, out);
}

static void print_function(const struct text_report *text, uint32_t id) {
  const char *module = call_tree_name(&text->tree, text->tree.functions.items[id].module);
  print_code(text->style.out, "| ", text->names.items[id], " | ");
  if (*module) print_code(text->style.out, "", module, " ");
}

static void print_origin(FILE *out, const char *before, const struct profile *profile) {
  AUTO_BUFFER struct buffer scratch = {0};
  if (*text_of_origin(profile, &scratch)) print_code(out, before, (char *)scratch.data, "");
  fputc('\n', out);
}

static void print_diff(const struct text_report *text, const struct report *report) {
  const struct comparison *comparison = &report->comparison;
  const struct call_tree *tree = &text->tree;
  FILE *out = text->style.out;
  AUTO_BUFFER struct buffer scratch = {0};
  struct comparison unnamed = *comparison;
  if (comparison->gate_function) unnamed.gate_function = "the function";
  fputs("**", out);
  for (const char *at = text_of_verdict(&unnamed, &scratch); *at; at++)
    fputc(*at == '\n' ? ' ' : *at, out);
  fputs("**\n\n", out);
  if (comparison->gate_function) print_code(out, "- Function: ", comparison->gate_function, "\n");
  for (int side = SIDE_OLD; side >= SIDE_NEW; side--) {
    print_code(out, side ? "- Old: " : "- New: ", text_of_runs(report, side, &scratch), "");
    print_origin(out, ", ", &report->profiles[side]);
  }
  if (report->options.is_by_rate) fprintf(out, "- %s\n", text_of_scaling(report, &scratch));
  size_t count = text_count_compared(report);
  if (!count || !comparison->functions.items->has_changed) {
    fputs("\nNo function has changed beyond the noise.\n", out);
    return;
  }
  fputs("\n| Function, by itself | Module | Old | New | Change |\n|---|---|--:|--:|--:|\n", out);
  for (const struct compared_function *row = comparison->functions.items;
       count-- && row->has_changed; row++) {
    print_function(text, row->function);
    for (int side = SIDE_OLD; side >= SIDE_NEW; side--)
      fprintf(out, "| %s ", format_weight(tree, (uint64_t)round(row->self.of[side])).text);
    fprintf(out, "| %s", text_of_change(tree, row->growth).text);
    if (comparison_has_spread(comparison))
      fprintf(
          out, " ± %s",
          format_weight(tree, (uint64_t)ceil(run_estimate_margin(&row->self, SURE_AT_95))).text);
    fputs(" |\n", out);
  }
}

static bool print_report(const struct text_report *text, const struct report *report) {
  const struct call_tree *tree = &text->tree;
  FILE *out = text->style.out;
  size_t count;
  struct ranking ranking = {.by_total = report->options.order == ORDER_BY_TOTAL,
                            text->style.max_rows};
  AUTO_FREE struct function_sum *sums = rank_functions(tree, ranking, &count);
  if (!sums) return false;
  fprintf(out, "**%" PRIu64 " samples", tree->samples[SIDE_NEW]);
  if (!report->views->counts_samples) {
    fprintf(out, ", %s", format_weight(tree, tree->nodes.items->total.of[SIDE_NEW]).text);
    print_code(out, " of ", tree->unit, "");
  }
  fputs("**", out);
  print_origin(out, " ", report->profiles);
  fputs("\n| Function | Module | Self | Total |\n|---|---|--:|--:|\n", out);
  for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
    print_function(text, sum->function);
    for (const struct weights *part = &sum->self; part;
         part = part == &sum->self ? &sum->total : NULL)
      fprintf(out, "| %.1f%% (%s) ", call_tree_percent(tree, *part, SIDE_NEW),
              format_weight(tree, part->of[SIDE_NEW]).text);
    fputs("|\n", out);
  }
  return true;
}

bool write_markdown(struct report *report, struct error *error) {
  bool is_diff = report_is_diff(report);
  AUTO_TEXT_REPORT struct text_report text = {0};
  if (is_diff) text.tree = report->comparison.tree;
  bool is_printed = (is_diff || report_build_tree(report, &text.tree)) &&
                    text_report_name_functions(&text, report->options.style) &&
                    (is_diff || print_report(&text, report));
  if (is_diff && is_printed) print_diff(&text, report);
  if (is_diff) text.tree = (struct call_tree){0};  // It stays the comparison's.
  return is_printed || error_out_of_memory(error);
}
