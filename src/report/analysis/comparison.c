#include "src/report/analysis/comparison.h"

#include <math.h>

#include "src/report/analysis/ranking.h"

// Each run has an amount in each column: these two, and then each function's own and its total.
enum { COLUMN_OF_WHOLE, COLUMN_OF_GATE, FIRST_FUNCTION_COLUMN };

struct table {
  struct comparison *comparison;
  uint32_t *leaves[SIDE_COUNT];  // By total.
  bool *is_watched;              // By function. Null if the gate watches the whole.
  uint32_t *columns;             // By function. Zero for one that is too light to matter.
  size_t column_count;
  double *amounts[SIDE_COUNT];        // By column, and then by run.
  size_t *last_counted;               // By column.
  double sample_weights[SIDE_COUNT];  // Zero where weights are measured, and not counted.
};

static void table_deinit(struct table *table) {
  for (int side = 0; side < SIDE_COUNT; side++) {
    free(table->leaves[side]);
    free(table->amounts[side]);
  }
  free(table->is_watched);
  free(table->columns);
  free(table->last_counted);
}

static bool build_tree(struct table *table, const struct profile *profiles,
                       const struct view *views) {
  struct call_tree *tree = &table->comparison->tree;
  for (int side = 0; side < SIDE_COUNT; side++) {
    if (!call_tree_add(tree, &profiles[side], &views[side], side)) return false;
    table->leaves[side] = tree->leaves.items;
    memset(&tree->leaves, 0, sizeof tree->leaves);
  }
  return call_tree_finish(tree);
}

static bool find_watched(struct table *table, struct error *error) {
  const struct comparison *comparison = table->comparison;
  const char *wanted = comparison->gate_function;
  if (!wanted) return true;
  tree_names names = {0};
  if (!tree_names_init(&names, &comparison->tree, USUAL_NAME_BYTES, 0))
    error_out_of_memory(error);
  else
    table->is_watched = tree_names_find(&names, &comparison->tree, wanted, error);
  tree_names_deinit(&names);
  return table->is_watched &&
         (strpbrk(wanted, "*?[") || tree_names_are_one(&comparison->tree, table->is_watched) ||
          error_set(error,
                    "'%.200s' names several functions or overloads; `tperf report -n 0` lists them",
                    wanted));
}

static void add_to_column(struct table *table, enum side side, size_t column, size_t mark,
                          size_t run, double weight) {
  if (table->last_counted[column] == mark) return;
  table->last_counted[column] = mark;
  table->amounts[side][column * table->comparison->runs[side] + run] += weight;
}

static void add_runs(struct table *table, const struct profile *profile, const struct view *view,
                     enum side side) {
  const struct call_node *nodes = table->comparison->tree.nodes.items;
  double factor = table->comparison->factors[side], samples = 0, whole = 0;
  size_t mark = 0;
  memset(table->last_counted, 0, table->column_count * sizeof *table->last_counted);
  VECTOR_EACH (part, &profile->run_totals) {
    if (!view_shows(view, profile, &profile->totals.items[part->total - 1])) continue;
    size_t run = factor > 0 ? 0 : part->run;
    double weight = (double)MAX((int64_t)(view->counts_samples ? part->samples : part->weight), 0) *
                    (factor > 0 ? factor : 1);
    samples += (double)part->samples;
    whole += weight;
    add_to_column(table, side, COLUMN_OF_WHOLE, ++mark, run, weight);
    uint32_t leaf = table->leaves[side][part->total];
    for (uint32_t id = leaf; id; id = nodes[id].parent) {
      uint32_t column = table->columns[nodes[id].function];
      if (column && id == leaf) add_to_column(table, side, column, mark, run, weight);
      if (column) add_to_column(table, side, column + 1, mark, run, weight);
      if (table->is_watched && table->is_watched[nodes[id].function])
        add_to_column(table, side, COLUMN_OF_GATE, mark, run, weight);
    }
  }
  const struct profile_event *event = view->event ? profile_event(profile, view->event) : NULL;
  bool is_sampled = !event || !(event->has_waits || event->is_heap);
  table->sample_weights[side] = is_sampled ? whole / MAX(samples, 1) : 0;
}

// How a whole's samples fall into a part of it varies as the binomial law says.
static struct run_estimate estimate_column(const struct table *table, size_t column) {
  const struct comparison *comparison = table->comparison;
  struct run_values sides[SIDE_COUNT];
  for (int side = 0; side < SIDE_COUNT; side++) {
    size_t runs = comparison->runs[side];
    double *values = table->amounts[side] + column * runs, mean = 0,
           weight = table->sample_weights[side];
    for (size_t run = 0; run < runs; run++) mean += values[run] / (double)runs;
    double rest =
        column == COLUMN_OF_WHOLE ? 0 : 1 - mean / MAX(comparison->whole.of[side], MAX(mean, 1));
    sides[side] = (struct run_values){values, runs, weight * mean * rest};
  }
  return run_estimate_of(sides);
}

// Light functions are many, so each must be surer.
static struct compared_function judge(const struct table *table, const struct function_sum *sum) {
  const struct comparison *comparison = table->comparison;
  size_t column = table->columns[sum->function];
  struct compared_function row = {sum->function, estimate_column(table, column),
                                  .total = estimate_column(table, column + 1)};
  double whole = MAX(comparison->whole.of[SIDE_NEW], comparison->whole.of[SIDE_OLD]);
  bool is_light = MAX(row.self.of[SIDE_NEW], row.self.of[SIDE_OLD]) < DIFF_LIGHT_SHARE * whole;
  row.growth = run_estimate_change(&row.self);
  row.has_changed =
      fabs(row.growth) > MAX(run_estimate_margin(&row.self, is_light ? SURE_AT_99 : SURE_AT_95),
                             DIFF_LEAST_CHANGE * whole);
  if (comparison_has_spread(comparison)) return row;
  struct diff_change change = diff_judge(&comparison->basis, sum->self);
  row.growth = change.excess / (double)MAX(comparison->runs[SIDE_NEW], comparison->runs[SIDE_OLD]);
  row.has_changed = change.verdict == DIFF_CHANGED;
  return row;
}

static int compare_rows(const void *left, const void *right) {
  const struct compared_function *a = left, *b = right;
  return COMPARE(b->has_changed, a->has_changed) ?: COMPARE(b->growth, a->growth) ?: COMPARE(a->function, b->function);
}

static void judge_gate(const struct table *table) {
  struct comparison *comparison = table->comparison;
  comparison->gate.estimate =
      table->is_watched ? estimate_column(table, COLUMN_OF_GATE) : comparison->whole;
  gate_judge(&comparison->gate, MIN(comparison->runs[SIDE_NEW], comparison->runs[SIDE_OLD]));
  if (comparison->gate.verdict != GATE_FAILED || table->is_watched) return;
  // The whole is surer than its parts, and has grown somewhere.
  struct compared_function *top = NULL;
  VECTOR_EACH (row, &comparison->functions)
    if (row->growth > (top ? top->growth : 0)) top = row;
  if (top && comparison_has_spread(comparison)) top->has_changed = true;
}

static bool fill_table(struct table *table, const struct profile *profiles,
                       const struct view *views) {
  struct comparison *comparison = table->comparison;
  const struct call_tree *tree = &comparison->tree;
  size_t count;
  AUTO_FREE struct function_sum *sums = call_tree_sum(tree, 0, SUM_FUNCTIONS, 0, &count);
  table->columns = calloc(tree->names.ids.highest + (size_t)1, sizeof *table->columns);
  if (!sums || !table->columns) return false;
  for (size_t i = 0; i < count; i++) {
    if (call_tree_larger_percent(tree, sums[i].self) < LEAST_PERCENT) continue;
    table->columns[sums[i].function] = table->column_count;
    table->column_count += 2;
  }
  table->last_counted = calloc(table->column_count, sizeof *table->last_counted);
  for (int side = 0; side < SIDE_COUNT; side++) {
    table->amounts[side] = calloc(table->column_count * comparison->runs[side], sizeof(double));
    if (!table->amounts[side] || !table->last_counted) return false;
    add_runs(table, &profiles[side], &views[side], side);
  }
  comparison->whole = estimate_column(table, COLUMN_OF_WHOLE);
  for (size_t i = 0; i < count; i++)
    if (table->columns[sums[i].function] &&
        !VECTOR_PUSH(&comparison->functions, judge(table, &sums[i])))
      return false;
  return true;
}

bool comparison_find(struct comparison *comparison, const struct profile *profiles,
                     const struct view *views, struct error *error) {
  __attribute__((cleanup(table_deinit))) struct table table = {
      comparison, .column_count = FIRST_FUNCTION_COLUMN};
  for (int side = 0; side < SIDE_COUNT; side++)
    comparison->runs[side] = comparison->factors[side] > 0 ? 1 : MAX(profiles[side].run_count, 1);
  if (!build_tree(&table, profiles, views) ||
      (!comparison_has_spread(comparison) && !diff_basis_find(&comparison->basis, profiles, views)))
    return error_out_of_memory(error);
  if (!find_watched(&table, error)) return false;
  if (!fill_table(&table, profiles, views)) return error_out_of_memory(error);
  if (comparison->has_gate) judge_gate(&table);
  VECTOR_SORT(&comparison->functions, compare_rows);
  return true;
}

void comparison_deinit(struct comparison *comparison) {
  call_tree_deinit(&comparison->tree);
  VECTOR_FREE(&comparison->functions);
}
