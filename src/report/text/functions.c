#include "src/report/text/text.h"

enum { MAX_INDENT = 60 };

// The last two are inverted. The roots of the last are functions that the user named.
enum tree_kind { TREE_OF_CALLS, TREE_OF_CALLERS, TREE_OF_SUBJECT };

// The second may be null.
static void print_columns(const struct text_report *report, const char *first, const char *second,
                          const char *last) {
  char text[96] = "";
  for (const char *column = first; column; column = column == first ? second : NULL) {
    size_t used = strlen(text);
    snprintf(text + used, sizeof text - used,
             report->tree.has_old ? "%11s, old  %11s, new  " : "%16s  ", column, column);
  }
  text_print_heading(&report->style, "%s%s", text, last);
}

static void end_row(const struct text_report *report, uint32_t function) {
  text_print_function(report, function);
  fputc('\n', report->style.out);
}

bool text_print_hottest(const struct text_report *report, bool by_total, const bool *is_wanted) {
  TEXT_EACH_GROUP (group, report) {
    size_t count;
    struct ranking ranking = {group.root, .by_total = by_total, report->style.max_rows, is_wanted};
    AUTO_FREE struct function_sum *sums = rank_functions(&report->tree, ranking, &count);
    if (!sums) return false;
    print_columns(report, "Self", "Total", "Function");
    for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
      text_print_weights(report, sum->self);
      text_print_weights(report, sum->total);
      end_row(report, sum->function);
    }
  }
  return true;
}

bool text_print_candidates(struct text_report *report, const char *wanted, const bool *is_found,
                           struct error *error) {
  bool is_glob = strpbrk(wanted, "*?[");
  report->style.max_rows = 0;
  if (!is_glob) report->style.out = stderr;
  if (!text_print_hottest(report, true, is_found)) return error_out_of_memory(error);
  return is_glob ||
         error_set(error, "'%.200s' names several functions or overloads; give one of those above",
                   wanted);
}

void text_print_rows(const struct text_report *report, const struct view *view) {
  static const char *const titles[COLUMN_COUNT] = {
      "", "Process", "Process [pid]", "Thread [tid]", "Module", "Command", "Function"};
  AUTO_BUFFER struct buffer title = {0};
  for (const enum view_column *column = view->columns; *column; column++)
    buffer_append_format(&title, title.size ? " | %s" : "%s", titles[*column] ?: view->label_key);
  const struct call_node *nodes = report->tree.nodes.items;
  size_t limit = report->style.max_rows;
  TEXT_EACH_GROUP (group, report) {
    print_columns(report, "Total", NULL, title.size ? (const char *)title.data : "");
    for (uint32_t rows = 0, id = nodes[group.root].first_child; id; id = nodes[id].next_sibling) {
      if (limit && (call_tree_larger_percent(&report->tree, nodes[id].total) < LEAST_PERCENT ||
                    rows++ >= limit))
        continue;
      text_print_weights(report, nodes[id].total);
      end_row(report, nodes[id].function);
    }
  }
}

static void print_trunk(const struct text_report *report, uint32_t root, uint32_t end) {
  enum { SHOWN_CALLS = 4, SHOWN_BYTES = 120 };
  const struct call_node *nodes = report->tree.nodes.items;
  const char *calls[SHOWN_CALLS];
  size_t count = 0, bytes = 0;
  bool is_cut = false;
  for (uint32_t id = nodes[end].parent;
       id != root && !is_cut && !report->tree.functions.items[nodes[id].function].is_start_up;
       id = nodes[id].parent) {
    const char *name = report->names.items[nodes[id].function];
    bytes += strlen(name);
    is_cut = count == SHOWN_CALLS || (count && bytes > SHOWN_BYTES);
    if (!is_cut) calls[count++] = name;
  }
  if (count) fputs(is_cut ? "All under … > " : "All under ", report->style.out);
  while (count--) fprintf(report->style.out, "%s%s", calls[count], count ? " > " : ":\n");
}

// A function that starts a thread gives its place to its callees.
static void print_branches(const struct text_report *report, uint32_t top, bool shows_top,
                           enum tree_kind kind) {
  bool is_inverted = kind != TREE_OF_CALLS;
  const struct text_style *style = &report->style;
  AUTO_VECTOR VECTOR(uint32_t) indents = {0};  // By depth.
  bool enters = true;
  for (uint32_t depth = 1, id = top; VECTOR_RESERVE(&indents, depth + (size_t)1);) {
    const struct call_node *node = &report->tree.nodes.items[id];
    uint32_t indent = indents.items[depth - 1];
    // The function that the user asked for is shown, however light or plain it is.
    bool is_subject = kind == TREE_OF_SUBJECT && depth == 2;
    bool is_start_up = style->min_percent > 0 && id != top && !is_subject &&
                       report->tree.functions.items[node->function].is_start_up;
    bool is_passed = id == top ? !shows_top : is_start_up && node->first_child;
    enters = id == top || is_subject ||
             call_tree_larger_percent(&report->tree, node->total) >= style->min_percent;
    if (enters && !is_passed && !(is_inverted && indent && is_start_up)) {
      text_print_weights(report, node->total);
      if (!is_inverted) text_print_weights(report, node->self);
      fprintf(style->out, "%*s", (int)MIN(indent, MAX_INDENT), "");
      if (indent >= MAX_INDENT) fprintf(style->out, "[%u] ", indent + 1);
      end_row(report, node->function);
    }
    indents.items[depth] = indent + !is_passed;
    enters &= !style->max_depth || indents.items[depth] < style->max_depth;
    id = call_tree_next(&report->tree, id, enters, &depth);
    if (!id || depth <= 1) break;
  }
}

void text_print_tree(const struct text_report *report) {
  TEXT_EACH_GROUP (group, report) {
    uint32_t top =
        report->style.min_percent > 0 ? call_tree_trunk_end(&report->tree, group.root) : group.root;
    if (top != group.root) print_trunk(report, group.root, top);
    print_columns(report, "Total", "Self", "Call tree");
    print_branches(report, top, top != group.root, TREE_OF_CALLS);
  }
}

bool text_print_callers(struct text_report *report, const bool *is_subject) {
  if (!call_tree_invert(&report->tree, is_subject, report->style.max_depth)) return false;
  print_columns(report, "Total", NULL, "Functions, and under each its callers");
  print_branches(report, 0, false, is_subject ? TREE_OF_SUBJECT : TREE_OF_CALLERS);
  return true;
}

bool text_print_calls(const struct text_report *report, uint32_t function) {
  static const char *const titles[] = {
      [SUM_FUNCTIONS] = "Function", [SUM_CALLERS] = "Callers", [SUM_CALLEES] = "Callees"};
  TEXT_EACH_GROUP (group, report) {
    for (enum sum_kind kind = SUM_FUNCTIONS; kind <= SUM_CALLEES; kind++) {
      size_t count;
      struct ranking ranking = {group.root, kind, function, true,
                                .max_rows = kind ? report->style.max_rows : 0};
      AUTO_FREE struct function_sum *sums = rank_functions(&report->tree, ranking, &count);
      if (!sums) return false;
      if (kind) fputc('\n', report->style.out);
      print_columns(report, "Total", kind ? NULL : "Self", titles[kind]);
      for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
        if (!kind && sum->function != function) continue;
        text_print_weights(report, sum->total);
        if (!kind) text_print_weights(report, sum->self);
        end_row(report, sum->function);
      }
    }
  }
  return true;
}
