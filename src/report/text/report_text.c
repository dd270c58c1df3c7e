#include "src/report/text/report_text.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/config/spelling.h"

// With --lines, a function's source line follows its name after two spaces.
static bool is_same_function(const char *left, const char *right) {
  size_t length = (strstr(left, "  ") ?: strchr(left, '\0')) - left;
  return !strncmp(left, right, length) &&
         (!right[length] || text_starts_with(right + length, "  "));
}

bool *report_text_find_function(const struct text_report *text, const char *wanted, bool *is_one,
                                struct error *error) {
  bool *is_found = calloc(text->names.count, sizeof *is_found);
  if (!is_found) {
    error_out_of_memory(error);
    return NULL;
  }
  if (tree_names_find(&text->names, text->tree, wanted, is_found)) {
    const char *first = NULL;
    *is_one = true;
    for (uint32_t id = 1; id < text->names.count; id++) {
      if (!is_found[id]) continue;
      first = first ?: call_tree_name(text->tree, id);
      *is_one &= is_same_function(first, call_tree_name(text->tree, id));
    }
    return is_found;
  }
  struct spelling spelling = {.word = wanted};
  VECTOR_EACH (name, &text->names)
    if (*name) spelling_offer(&spelling, *name);
  error_set(error, "no stack has the function '%.200s'%s", wanted,
            spelling_hint(&spelling, "", "; `tperf report -n 0` lists them"));
  free(is_found);
  return NULL;
}

bool report_text_list_candidates(const struct text_report *text, const char *wanted,
                                 const bool *is_found, struct error *error) {
  struct text_report all = *text;
  bool is_glob = strpbrk(wanted, "*?[");
  all.style.max_rows = 0;
  if (!is_glob) all.style.out = stderr;
  if (!format_hottest(&all, true, is_found)) return error_out_of_memory(error);
  return is_glob ||
         error_set(error, "'%.200s' names several functions or overloads; give one of those above",
                   wanted);
}

static void print_files(const trace_paths *paths, FILE *out) {
  AUTO_BUFFER struct buffer names = {0};
  AUTO_FREE char *text = text_for_terminal(trace_paths_describe(paths, true, &names));
  fprintf(out, ", in %s", text ?: "");
}

static void print_headline(const struct text_report *text, const struct report_options *options,
                           const struct report_input *input, const struct diff_basis *basis) {
  const struct call_tree *tree = text->tree;
  FILE *out = text->style.out;
  AUTO_FREE char *unit = text_for_terminal(tree->unit);
  for (int side = tree->has_old ? SIDE_OLD : SIDE_NEW; unit && side >= SIDE_NEW; side--) {
    fprintf(out, "%s%" PRIu64 " samples",
            !tree->has_old     ? ""
            : side == SIDE_OLD ? "Old: "
                               : "New: ",
            tree->samples[side]);
    if (!input->view.counts_samples)
      fprintf(out, ", %s of %s", format_weight(tree, tree->nodes.items[0].total.of[side]).text,
              unit);
    if (input->view.event && input->view.event == input->profile.heap_events[HEAP_SPACE])
      fputs(" not freed", out);
    format_states(tree, side, out);
    if (tree->has_old)
      print_files(side == SIDE_OLD ? &options->old_traces : &options->input.traces, out);
    fputc('\n', out);
  }
  uint64_t hidden = view_hidden_weight(&input->view, &input->profile);
  if (hidden)
    fprintf(out, "Left out: %s that is suppressed or that a runtime keeps for itself.\n",
            format_weight(tree, hidden).text);
  if (tree->has_old) text_print_heading(&text->style, "%s", diff_headline(basis).text);
  fputc('\n', out);
}

static void print_rows(const struct text_report *text, const struct view *view) {
  static const char *const titles[COLUMN_COUNT] = {
      "", "Process", "Process [pid]", "Thread [tid]", "Module", "Command", "Function"};
  char title[128] = "";
  for (const enum view_column *column = view->columns; *column; column++)
    snprintf(title + strlen(title), sizeof title - strlen(title), "%s%s", *title ? " | " : "",
             titles[*column]);
  format_rows(text, title);
}

static bool print_functions(const struct text_report *text, const struct report_options *options,
                            const struct report_input *input, const struct diff_basis *basis) {
  bool by_total = options->order == ORDER_BY_TOTAL;
  if (text->tree->has_old) {
    return format_changes(text, basis, by_total) &&
           (options->order || (fputc('\n', text->style.out), format_changes(text, basis, true)));
  }
  bool shows_causes = !options->order && !input->view.group && !input->view.by_line;
  return (!shows_causes || format_causes(text, &input->profile, &input->view)) &&
         format_hottest(text, by_total, NULL);
}

static bool print_callers(const struct text_report *text, struct call_tree *tree,
                          const bool *is_subject) {
  if (!call_tree_invert(tree, is_subject, text->style.max_depth)) return false;
  struct text_report inverted = *text;
  inverted.has_subject = is_subject;
  format_tree(&inverted, true);
  return true;
}

static int compare_heaviest_first(const void *left, const void *right) {
  const struct function_sum *a = left, *b = right;
  return COMPARE(b->total.of[SIDE_NEW], a->total.of[SIDE_NEW]) ?: COMPARE(a->function, b->function);
}

static bool print_calls(const struct text_report *text, const bool *is_found) {
  size_t count, shown = 0;
  AUTO_FREE struct function_sum *sums = call_tree_sum(text->tree, 0, SUM_FUNCTIONS, 0, &count);
  if (!sums) return false;
  qsort(sums, count, sizeof *sums, compare_heaviest_first);
  for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
    if (!is_found[sum->function]) continue;
    if (shown++) fputc('\n', text->style.out);
    if (!format_calls(text, sum->function)) return false;
  }
  return true;
}

static bool write_with_names(const struct text_report *text, const struct report_options *options,
                             const struct report_input *input, struct call_tree *tree,
                             struct error *error) {
  bool is_one = true;
  AUTO_FREE bool *is_found =
      options->input.function
          ? report_text_find_function(text, options->input.function, &is_one, error)
          : NULL;
  if (options->input.function && !is_found) return false;
  if (!is_one && !input->view.by_line)
    return report_text_list_candidates(text, options->input.function, is_found, error);
  struct diff_basis basis = {0};
  if (tree->has_old &&
      !diff_basis_find(
          &basis, (const struct profile *[]){&input[SIDE_NEW].profile, &input[SIDE_OLD].profile},
          (const struct view *[]){&input[SIDE_NEW].view, &input[SIDE_OLD].view}))
    return error_out_of_memory(error);
  print_headline(text, options, input, &basis);
  bool is_done = true;
  if (options->shows_timeline) {
    is_done = format_timeline(text, &input->profile, &input->view, options->input.reading.from_ns);
  } else if (options->shows_tree) {
    format_tree(text, false);
  } else if (*input->view.columns) {
    print_rows(text, &input->view);
  } else if (options->shows_callers) {
    is_done = print_callers(text, tree, is_found);
  } else if (is_found) {
    is_done = input->view.by_line ? format_hottest(text, options->order == ORDER_BY_TOTAL, is_found)
                                  : print_calls(text, is_found);
  } else {
    is_done = print_functions(text, options, input, &basis);
  }
  return is_done || error_out_of_memory(error);
}

bool report_text_write(const struct report_options *options, const struct report_input *input,
                       struct call_tree *tree, FILE *out, struct error *error) {
  struct text_style style = options->style;
  style.out = out;
  style.has_color = arguments_allow_color(out);
  struct text_report text;
  bool is_done = (text_report_init(&text, tree, style) || error_out_of_memory(error)) &&
                 write_with_names(&text, options, input, tree, error);
  text_report_deinit(&text);
  return is_done;
}
