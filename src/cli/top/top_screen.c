#include "src/cli/top/top_screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <wchar.h>

#include "src/base/text.h"

enum { HEAD_ROWS = 3, FOOT_ROWS = 1, ESCAPE = 27, MAX_COLUMNS = 512 };

struct rows {
  struct function_sum *items;
  size_t count;
  size_t selected;
};

static uint32_t id_of(const struct top_table *table, const struct buffer *name) {
  return name->size ? interner_find(&table->text.tree.names, name->data, name->size) : 0;
}

static const struct buffer *callee_of(const struct top_screen *screen) {
  return screen->opened.count ? &screen->opened.items[screen->opened.count - 1] : NULL;
}

// The functions, or the callers of the opened one, the heaviest first. The caller frees the items.
static struct rows list_rows(const struct top_screen *screen, const struct top_table *table) {
  const struct call_tree *tree = &table->text.tree;
  struct rows rows = {0};
  uint32_t callee = callee_of(screen) ? id_of(table, callee_of(screen)) : 0,
           selected = id_of(table, &screen->selected);
  if (!table->seconds || (callee_of(screen) && !callee)) return rows;
  size_t all = 0;
  AUTO_FREE bool *is_trunk = ranking_find_trunk(tree, (struct ranking){.max_rows = SIZE_MAX});
  if (is_trunk)
    rows.items = call_tree_sum(tree, 0, callee ? SUM_CALLERS : SUM_FUNCTIONS, callee, &all);
  if (!rows.items) return rows;
  for (const struct function_sum *sum = rows.items; sum < rows.items + all; sum++)
    if (callee || sum->self.of[SIDE_NEW] || (screen->sorts_by_total && !is_trunk[sum->function]))
      rows.items[rows.count++] = *sum;
  ranking_sort(rows.items, rows.count, screen->sorts_by_total || callee);
  for (size_t i = 0; i < rows.count; i++)
    if (rows.items[i].function == selected) rows.selected = i;
  return rows;
}

// A line that is too long ends at the edge.
PRINTF_LIKE(3) static void draw_line(int row, attr_t look, const char *format, ...) {
  char text[2 * MAX_COLUMNS];
  wchar_t wide[MAX_COLUMNS];
  CALL_WITH_FORMAT(vsnprintf, text, sizeof text);
  size_t length = mbstowcs(wide, text, MAX_COLUMNS);
  if (length == (size_t)-1) length = 0;
  while (length && wcswidth(wide, length) > COLS) length--;
  mvaddnwstr(row, 0, wide, (int)length);
  mvchgat(row, 0, -1, look, 0, NULL);
}

static void draw_row(const struct top_table *table, int row, const struct function_sum *sum,
                     bool has_self, attr_t look) {
  const struct call_tree *tree = &table->text.tree;
  const struct call_function *function = &tree->functions.items[sum->function];
  uint64_t all = tree->nodes.items->total.of[SIDE_NEW];
  AUTO_FREE char *module =
      text_for_terminal(function->is_unnamed ? "" : call_tree_name(tree, function->module));
  char self[16] = "";
  if (has_self) snprintf(self, sizeof self, "%.1f%%", percent_of(sum->self.of[SIDE_NEW], all));
  bool has_module = module && *module;
  draw_line(row, look, "%6s %5.1f%%  %s%s%s%s", self, percent_of(sum->total.of[SIDE_NEW], all),
            table->text.names.items[sum->function], has_module ? "  (" : "",
            has_module ? module : "", has_module ? ")" : "");
}

static void draw_head(const struct top_screen *screen, const struct top_table *table) {
  AUTO_BUFFER struct buffer title = {0};
  if (!table->seconds) return draw_line(0, A_NORMAL, "Sampling...");
  draw_line(0, A_NORMAL, "%sLast %zu s: %s", screen->is_paused ? "[Paused] " : "", table->seconds,
            top_table_title(table, &title));
  if (!callee_of(screen))
    return draw_line(2, A_BOLD, "%6s %6s  Function, by %s", "Self", "Total",
                     screen->sorts_by_total ? "total" : "self");
  uint32_t callee = id_of(table, callee_of(screen));
  draw_line(2, A_BOLD, "%6s %6s  Callers of %s", "", "Total",
            callee ? table->text.names.items[callee] : "a function that has no samples now");
}

void top_screen_draw(struct top_screen *screen, const struct top_table *table) {
  struct rows rows = list_rows(screen, table);
  size_t room = MAX(LINES - HEAD_ROWS - FOOT_ROWS, 1), first = rows.selected - rows.selected % room;
  erase();
  draw_head(screen, table);
  for (size_t i = first; i < MIN(rows.count, first + room); i++)
    draw_row(table, HEAD_ROWS + (int)(i - first), &rows.items[i], !callee_of(screen),
             i == rows.selected ? A_REVERSE : A_NORMAL);
  if (table->seconds && !table->text.tree.samples[SIDE_NEW])
    draw_line(HEAD_ROWS, A_NORMAL, "No samples. To see what an idle target waits for, add --wall.");
  draw_line(LINES - 1, A_DIM,
            "Up/Down choose  Enter callers  Left back  s sort  Space pause  q quit");
  refresh();
  free(rows.items);
}

static void remember(struct buffer *name, const struct top_table *table, uint32_t function) {
  const struct interned *key = interner_get(&table->text.tree.names, function);
  buffer_clear(name);
  buffer_append(name, key->bytes, key->size);
}

static void go_back(struct top_screen *screen) {
  if (!screen->opened.count) return;
  buffer_deinit(&screen->selected);
  screen->selected = screen->opened.items[--screen->opened.count];
}

static void take_key(struct top_screen *screen, const struct top_table *table, int key) {
  struct rows rows = list_rows(screen, table);
  long page = MAX(LINES - HEAD_ROWS - FOOT_ROWS, 1);
  long step = key == KEY_DOWN || key == 'j' ? 1
              : key == KEY_UP || key == 'k' ? -1
              : key == KEY_NPAGE            ? page
              : key == KEY_PPAGE            ? -page
                                            : 0;
  bool opens = key == '\n' || key == KEY_ENTER || key == KEY_RIGHT;
  if (rows.count && (step || opens))
    remember(&screen->selected, table,
             rows.items[MIN((size_t)MAX((long)rows.selected + step, 0), rows.count - 1)].function);
  if (rows.count && opens && VECTOR_PUSH(&screen->opened, screen->selected))
    screen->selected = (struct buffer){0};
  if (key == KEY_LEFT || key == ESCAPE || key == KEY_BACKSPACE) go_back(screen);
  if (key == 's' || key == KEY_HOME) buffer_clear(&screen->selected);
  screen->sorts_by_total ^= key == 's';
  screen->is_paused ^= key == ' ' || key == 'p';
  free(rows.items);
}

bool top_screen_read_keys(struct top_screen *screen, const struct top_table *table) {
  for (int key; (key = getch()) != ERR;) {
    if (key == 'q') return false;
    take_key(screen, table, key);
    top_screen_draw(screen, table);
  }
  return true;
}

void top_screen_deinit(struct top_screen *screen) {
  while (screen->opened.count) go_back(screen);
  buffer_deinit(&screen->selected);
  VECTOR_FREE(&screen->opened);
}
