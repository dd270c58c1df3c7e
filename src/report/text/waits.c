// Why the threads and tasks of a profile wait, and where.
#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/analysis/wait_rows.h"
#include "src/report/text/text.h"

enum { ROWS = 5, CALLER_ROWS = 3, LEAST_ROW_PERCENT = 1, LEAST_PART_PERCENT = 5 };
enum { SHARE_COLUMNS = 18, LENGTH_COLUMNS = 29, REASON_COLUMNS = 11 };

// Each has its own rows, so that threads which sleep cannot bury those that contend. They are
// printed in this order.
enum table_kind { OF_BLOCKED_LOOPS, OF_LOCKS, OF_TASKS, OF_OTHER_WAITS, OF_IDLE };

struct table {
  const struct text_report *report;
  const struct places *places;
  const struct wait_rows *rows;
  FILE *out;
  enum table_kind kind;
  uint64_t whole;  // Of all threads or of all tasks, but for their idle time.
};

static enum table_kind kind_of(const struct wait_row *row) {
  enum wait_reason reason = row->key.reason;
  if (reason == REASON_IDLE) return OF_IDLE;
  if (row->key.is_task) return OF_TASKS;
  if (row->key.blocks_loop) return OF_BLOCKED_LOOPS;
  return reason == REASON_LOCK || reason == REASON_INTERPRETER_LOCK ? OF_LOCKS : OF_OTHER_WAITS;
}

static uint64_t sum_without_idle(const uint64_t weights[REASON_COUNT]) {
  uint64_t sum = 0;
  for (int reason = 0; reason < REASON_COUNT; reason++)
    sum += reason == REASON_IDLE ? 0 : weights[reason];
  return sum;
}

static void print_split(FILE *out, const char *title, const uint64_t weights[REASON_COUNT]) {
  const char *before = title;
  for (int reason = 0; reason < REASON_COUNT; reason++) {
    if (!weights[reason]) continue;
    fprintf(out, "%s%s %s", before, wait_reason_names[reason], format_time(weights[reason]).text);
    before = ", ";
  }
  if (before != title) fputs(".\n", out);
}

static void print_share(const struct table *table, uint64_t weight) {
  fprintf(table->out, "%5.1f%% %9s  ", percent_of(weight, table->whole), format_time(weight).text);
}

// A dash stands for what the capture could not know.
static void print_lengths(const struct table *table, const struct wait_row *row) {
  if (row->key.is_task) {
    uint64_t duration_ns = MAX(table->places->profile->duration_ns, 1);
    fprintf(table->out, "%7.1f  ", (double)row->weight / (double)duration_ns);
    return;
  }
  if (wait_row_has_true_count(row)) {
    fprintf(table->out, "%7" PRIu64 " %9s", row->count,
            format_time(row->weight / MAX(row->count, 1)).text);
  } else {
    fprintf(table->out, "%7s %9s", "-", "-");
  }
  fprintf(table->out, " %9s  ", row->is_longest_estimate ? "-" : format_time(row->longest).text);
}

// Of the column in which places start.
static int indent_of(const struct table *table) {
  return SHARE_COLUMNS + (table->kind == OF_TASKS ? 9 : LENGTH_COLUMNS) +
         (table->kind == OF_LOCKS ? 0 : REASON_COLUMNS);
}

static void print_threads(const struct table *table, const struct wait_row *row) {
  AUTO_BUFFER struct buffer scratch = {0};
  if (row->key.is_task || !row->thread) return;
  if (row->thread_count > 1) {
    fprintf(table->out, "  on %u threads", row->thread_count);
  } else {
    text_print(table->out, "  on ", view_task_name(table->places->profile, row->thread, &scratch),
               "");
  }
}

// Callers that share a wrapper have a line each.
static void print_callers(const struct table *table, const struct wait_row *row) {
  for (size_t i = 0; i < MIN(row->callers.count, CALLER_ROWS); i++) {
    const struct row_part *caller = &row->callers.items[i];
    if (!caller->frames->function || percent_of(caller->weight, row->weight) < LEAST_PART_PERCENT)
      continue;
    if (row->callers.count > 1) {
      fprintf(table->out, "%16s%*s", format_time(caller->weight).text, indent_of(table) - 16, "");
    } else {
      fprintf(table->out, "%*s", indent_of(table), "");
    }
    for (size_t j = 0; j < COUNT_OF(caller->frames) && caller->frames[j].function; j++)
      text_print_frame(table->report, table->places, "  from ", caller->frames[j]);
    fputc('\n', table->out);
  }
}

static void print_waker(const struct table *table, const struct wait_row *row) {
  bool is_interpreters = row->key.reason == REASON_INTERPRETER_LOCK;
  const struct row_part *waker = row->wakers.items, *end = waker + row->wakers.count;
  while (is_interpreters && waker < end && waker->waker != WAKER_THREAD) waker++;
  if (waker == end && is_interpreters && table->rows->likely_holder.function) {
    fprintf(table->out, "%*s", indent_of(table), "");
    text_print_frame(table->report, table->places, "  likely held by ", table->rows->likely_holder);
    fputc('\n', table->out);
  }
  if (waker == end) return;
  fprintf(table->out, "%*s  ", indent_of(table), "");
  if (waker->waker == WAKER_THREAD) {
    text_print_frame(table->report, table->places, is_interpreters ? "held by " : "woken by ",
                     *waker->frames);
  } else if (waker->waker == WAKER_NOBODY) {
    fputs("still waiting at the end", table->out);
  } else {
    fprintf(table->out, "woken by %s", waker_names[waker->waker]);
  }
  fprintf(table->out, " (%.0f%%)\n", percent_of(waker->weight, row->weight));
}

static void print_row(const struct table *table, const struct wait_row *row) {
  print_share(table, row->weight);
  print_lengths(table, row);
  if (table->kind != OF_LOCKS)
    fprintf(table->out, "%-*s", REASON_COLUMNS, wait_reason_names[row->key.reason]);
  text_print_frame(table->report, table->places, "", row->key.frame);
  if (row->key.call) text_print_name(table->report, table->places, "  in ", row->key.call);
  if (row->key.reason == REASON_INTERPRETER_LOCK) fputs("  for the interpreter lock", table->out);
  print_threads(table, row);
  fputc('\n', table->out);
  print_callers(table, row);
  if (table->kind == OF_LOCKS || row->key.reason == REASON_LOCK) print_waker(table, row);
}

static void print_heading(const struct table *table) {
  const struct text_style *style = &table->report->style;
  if (table->kind == OF_TASKS)
    return text_print_heading(style, "%16s  %7s  %-*s%s", "Total", "At once", REASON_COLUMNS,
                              "Reason", "Waits of tasks");
  text_print_heading(style, "%16s  %7s %9s %9s  %s", "Total", "Count", "Mean", "Longest",
                     table->kind == OF_LOCKS ? "Waits for locks"
                     : table->kind == OF_OTHER_WAITS
                         ? "Reason     Other waits"
                         : "Reason     Coroutines that block their event loop");
}

// Every thread waits a little for a CPU.
static bool is_worth_row(const struct table *table, const struct wait_row *row, bool is_first) {
  enum { LEAST_QUEUED_PERCENT = 3 };
  if (row->key.reason == REASON_RUN_QUEUE &&
      percent_of(row->weight, table->places->profile->duration_ns) < LEAST_QUEUED_PERCENT)
    return false;
  return percent_of(row->weight, table->whole) >= (is_first ? LEAST_PERCENT : LEAST_ROW_PERCENT);
}

static void print_table(const struct table *table) {
  size_t count = 0;
  VECTOR_EACH (row, &table->rows->list) {
    if (kind_of(row) != table->kind || count == ROWS || !is_worth_row(table, row, !count)) continue;
    if (!count++) print_heading(table);
    print_row(table, row);
  }
  if (count && table->kind == OF_LOCKS && !table->places->profile->has_wakers)
    fputs(WAKERS_ADVICE "\n", table->out);
  if (count) fputc('\n', table->out);
}

static void print_idle(const struct table *table) {
  size_t count = table->rows->idle_threads;
  if (!count) return;
  fprintf(table->out, "Idle, and left out of the shares: %s on %zu thread%s",
          format_time(table->rows->weights[0][REASON_IDLE]).text, count, count == 1 ? "" : "s");
  VECTOR_EACH (row, &table->rows->list) {
    if (row->key.reason != REASON_IDLE || row->key.is_task || !row->is_users) continue;
    text_print_frame(table->report, table->places, ", as in ", row->key.frame);
    break;
  }
  fputs("\n\n", table->out);
}

void text_print_waits(const struct text_report *report, struct places *places) {
  AUTO_WAIT_ROWS struct wait_rows rows = {0};
  wait_rows_find(&rows, places);
  if (!rows.list.count) return;
  struct table table = {report, places, &rows, .out = report->style.out};
  print_split(table.out, "Threads by reason: ", rows.weights[0]);
  print_split(table.out, "Tasks, apart from those: ", rows.weights[1]);
  fputc('\n', table.out);
  for (; table.kind < OF_IDLE; table.kind++) {
    table.whole = sum_without_idle(rows.weights[table.kind == OF_TASKS]);
    print_table(&table);
  }
  print_idle(&table);
}
