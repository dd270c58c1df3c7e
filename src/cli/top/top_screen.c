#include "src/cli/top/top_screen.h"

#include "src/base/text.h"

enum { HEAD_ROWS = 3, FOOT_ROWS = 1, MAX_LINE_BYTES = 1024 };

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

PRINTF_LIKE(4)
static void draw_line(struct terminal *terminal, int row, enum terminal_look look,
                      const char *format, ...) {
  char text[MAX_LINE_BYTES];
  CALL_WITH_FORMAT(vsnprintf, text, sizeof text);
  terminal_draw_line(terminal, row, look, text);
}

static size_t rows_of_table(const struct top_screen *screen) {
  return MAX(screen->terminal.rows - HEAD_ROWS - FOOT_ROWS, 1);
}

static void draw_row(struct terminal *terminal, const struct top_table *table, int row,
                     const struct function_sum *sum, bool has_self, enum terminal_look look) {
  const struct call_tree *tree = &table->text.tree;
  const struct call_function *function = &tree->functions.items[sum->function];
  uint64_t all = tree->nodes.items->total.of[SIDE_NEW];
  AUTO_FREE char *module =
      text_for_terminal(function->is_unnamed ? "" : call_tree_name(tree, function->module));
  char self[16] = "";
  if (has_self) snprintf(self, sizeof self, "%.1f%%", percent_of(sum->self.of[SIDE_NEW], all));
  bool has_module = module && *module;
  draw_line(terminal, row, look, "%6s %5.1f%%  %s%s%s%s", self,
            percent_of(sum->total.of[SIDE_NEW], all), table->text.names.items[sum->function],
            has_module ? "  (" : "", has_module ? module : "", has_module ? ")" : "");
}

static void draw_head(struct top_screen *screen, const struct top_table *table) {
  struct terminal *terminal = &screen->terminal;
  AUTO_BUFFER struct buffer title = {0};
  if (!table->seconds) return draw_line(terminal, 0, LOOK_NORMAL, "Sampling...");
  draw_line(terminal, 0, LOOK_NORMAL, "%sLast %zu s: %s", screen->is_paused ? "[Paused] " : "",
            table->seconds, top_table_title(table, &title));
  if (!callee_of(screen))
    return draw_line(terminal, 2, LOOK_BOLD, "%6s %6s  Function, by %s", "Self", "Total",
                     screen->sorts_by_total ? "total" : "self");
  uint32_t callee = id_of(table, callee_of(screen));
  draw_line(terminal, 2, LOOK_BOLD, "%6s %6s  Callers of %s", "", "Total",
            callee ? table->text.names.items[callee] : "a function that has no samples now");
}

void top_screen_draw(struct top_screen *screen, const struct top_table *table) {
  struct rows rows = list_rows(screen, table);
  struct terminal *terminal = &screen->terminal;
  size_t room = rows_of_table(screen), first = rows.selected - rows.selected % room;
  draw_head(screen, table);
  for (size_t i = first; i < MIN(rows.count, first + room); i++)
    draw_row(terminal, table, HEAD_ROWS + (int)(i - first), &rows.items[i], !callee_of(screen),
             i == rows.selected ? LOOK_REVERSE : LOOK_NORMAL);
  if (table->seconds && !table->text.tree.samples[SIDE_NEW])
    draw_line(terminal, HEAD_ROWS, LOOK_NORMAL,
              "No samples. To see what an idle target waits for, add --wall.");
  draw_line(terminal, terminal->rows - 1, LOOK_DIM,
            "Up/Down choose  Enter callers  Left back  s sort  Space pause  q quit");
  terminal_show(terminal);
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
  long page = (long)rows_of_table(screen);
  long step = key == KEY_DOWN || key == 'j' ? 1
              : key == KEY_UP || key == 'k' ? -1
              : key == KEY_PAGE_DOWN        ? page
              : key == KEY_PAGE_UP          ? -page
                                            : 0;
  bool opens = key == '\n' || key == KEY_RIGHT;
  if (rows.count && (step || opens))
    remember(&screen->selected, table,
             rows.items[MIN((size_t)MAX((long)rows.selected + step, 0), rows.count - 1)].function);
  if (rows.count && opens && VECTOR_PUSH(&screen->opened, screen->selected))
    screen->selected = (struct buffer){0};
  if (key == KEY_LEFT || key == KEY_ESCAPE || key == KEY_BACKSPACE || key == '\b') go_back(screen);
  if (key == 's' || key == KEY_HOME) buffer_clear(&screen->selected);
  screen->sorts_by_total ^= key == 's';
  screen->is_paused ^= key == ' ' || key == 'p';
  free(rows.items);
}

bool top_screen_read_keys(struct top_screen *screen, const struct top_table *table) {
  if (terminal_has_changed(&screen->terminal)) top_screen_draw(screen, table);
  for (int key; (key = terminal_read_key(&screen->terminal));) {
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
