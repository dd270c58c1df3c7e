// The format `text`: a headline, and the table or tree that the options choose.
#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/text/text.h"

static void print_headline(const struct text_report *text, const struct report *report,
                           const struct diff_basis *basis) {
  const struct call_tree *tree = &text->tree;
  const struct view *view = report->views;
  FILE *out = text->style.out;
  AUTO_BUFFER struct buffer scratch = {0};
  for (int side = tree->has_old ? SIDE_OLD : SIDE_NEW; side >= SIDE_NEW; side--) {
    if (tree->has_old) fputs(side == SIDE_OLD ? "Old: " : "New: ", out);
    fprintf(out, "%" PRIu64 " samples", tree->samples[side]);
    if (!view->counts_samples) {
      fprintf(out, ", %s", format_weight(tree, tree->nodes.items[0].total.of[side]).text);
      text_print(out, " of ", tree->unit, "");
    }
    if (view->event && view->event == report->profiles->heap_events[HEAP_SPACE])
      fputs(" not freed", out);
    if (view->is_of_wakers) fputs(", by what ended each wait", out);
    if (!view->is_of_wakers) text_print_states(tree, side, out);
    if (tree->has_old)
      text_print(out, ", in ", trace_paths_describe(&report->options.traces[side], true, &scratch),
                 "");
    fputc('\n', out);
    if (*text_of_origin(&report->profiles[side], &scratch))
      text_print(out, tree->has_old ? "     " : "", (const char *)scratch.data, "\n");
  }
  const char *scaling = text_of_scaling(report, &scratch);
  if (*scaling) fprintf(out, "%s\n", scaling);
  uint64_t hidden = view_hidden_weight(view, report->profiles);
  if (hidden)
    fprintf(out, "Left out: %s that is suppressed or that a runtime keeps for itself.\n",
            format_weight(tree, hidden).text);
  if (tree->has_old) text_print_heading(&text->style, "%s", text_of_basis(basis, &scratch));
  fputc('\n', out);
}

static bool print_functions(const struct text_report *text, const struct report *report,
                            const struct diff_basis *basis) {
  enum report_order order = report->options.order;
  if (text->tree.has_old) {
    return text_print_changes(text, basis, order == ORDER_BY_TOTAL) &&
           (order || (fputc('\n', text->style.out), text_print_changes(text, basis, true)));
  }
  bool shows_causes = !order && !report->views->group && !report->views->by_line;
  struct view with_tasks = *report->views;
  with_tasks.hides_tasks = report->options.view.hides_tasks;
  return (!shows_causes || text_print_causes(text, report->profiles, &with_tasks)) &&
         text_print_hottest(text, order == ORDER_BY_TOTAL, NULL);
}

static bool print_calls(const struct text_report *text, const bool *is_found) {
  size_t count;
  AUTO_FREE struct function_sum *sums = rank_functions(
      &text->tree, (struct ranking){.by_total = true, .is_wanted = is_found}, &count);
  for (size_t i = 0; i < count; i++) {
    if (i) fputc('\n', text->style.out);
    if (!text_print_calls(text, sums[i].function)) return false;
  }
  return sums;
}

static bool print_report(struct text_report *text, const struct report *report,
                         const bool *is_found) {
  const struct report_options *options = &report->options;
  const struct view *view = report->views;
  struct diff_basis basis = {0};
  if (text->tree.has_old && !diff_basis_find(&basis, report->profiles, report->views)) return false;
  print_headline(text, report, &basis);
  if (options->shows_timeline && view_is_of_heap(view, report->profiles))
    return text_print_growth(text, report->profiles, view, options->function);
  if (options->shows_timeline) return text_print_timeline(text, report->profiles, view, is_found);
  if (options->shows_slowest) return text_print_slowest(text, report->profiles, view);
  if (options->shows_callers) return text_print_callers(text, is_found);
  if (is_found && view->by_line)
    return text_print_hottest(text, options->order == ORDER_BY_TOTAL, is_found);
  if (is_found) return print_calls(text, is_found);
  if (!options->shows_tree && !*view->columns) return print_functions(text, report, &basis);
  options->shows_tree ? text_print_tree(text) : text_print_rows(text, view);
  return true;
}

static bool needs_only_sums(const struct report *report) {
  const struct report_options *options = &report->options;
  const struct view *view = report->views;
  return !report_is_diff(report) && !options->function && !options->shows_timeline &&
         !options->shows_callers && !options->shows_tree && !*view->columns && !view->group &&
         !view->by_line;
}

bool write_text(struct report *report, struct error *error) {
  if (report->comparison.has_gate || comparison_has_spread(&report->comparison))
    return text_print_runs(report) || error_out_of_memory(error);
  if (report->options.wants_wakers) report->options.function = NULL;  // It has chosen the waits.
  const char *function = report->options.function;
  if (report->options.shows_timeline && view_is_of_heap(report->views, report->profiles) &&
      report->profiles->samples && !report->profiles->timeline.cells.count &&
      view_total_weight(report->views, report->profiles))
    return error_set(error, "the profile has only the heap's peak; record it without --peak");
  report->views->wants_only_sums = needs_only_sums(report);
  // Thousands of tasks would bury the threads. They have a table of their own.
  report->views->hides_tasks |= (report->views->wants_only_sums && !report->options.order) ||
                                (report->options.shows_timeline && !function);
  AUTO_TEXT_REPORT struct text_report text = {0};
  if (!report_build_tree(report, &text.tree) ||
      !text_report_name_functions(&text, report->options.style))
    return error_out_of_memory(error);
  AUTO_FREE bool *is_found =
      function ? tree_names_find(&text.names, &text.tree, function, error) : NULL;
  if (function && !is_found) return false;
  if (function && !report->views->by_line && !report->options.shows_timeline &&
      !tree_names_are_one(&text.tree, is_found))
    return text_print_candidates(&text, function, is_found, error);
  return print_report(&text, report, is_found) || error_out_of_memory(error);
}
