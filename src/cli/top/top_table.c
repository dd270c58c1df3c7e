#include "src/cli/top/top_table.h"

#include <inttypes.h>

#include "src/base/text.h"

bool top_table_add(struct top_table *table, struct profile *profile, size_t seconds) {
  text_report_deinit(&table->text);
  if (table->seconds == seconds) profile_deinit(&table->profiles[--table->seconds]);
  memmove(table->profiles + 1, table->profiles, table->seconds++ * sizeof *profile);
  table->profiles[0] = *profile;
  *profile = (struct profile){0};
  for (size_t i = 0; i < table->seconds; i++) {
    struct view view = {.event = table->profiles[i].events.count > 0, .is_for_people = true};
    if (!call_tree_add(&table->text.tree, &table->profiles[i], &view, SIDE_NEW)) return false;
  }
  struct text_style style = {stdout, .max_rows = 15, .max_name_bytes = USUAL_NAME_BYTES};
  return call_tree_finish(&table->text.tree) && text_report_name_functions(&table->text, style);
}

void top_table_deinit(struct top_table *table) {
  text_report_deinit(&table->text);
  while (table->seconds) profile_deinit(&table->profiles[--table->seconds]);
}

const char *top_table_title(const struct top_table *table, struct buffer *out) {
  const struct call_tree *tree = &table->text.tree;
  AUTO_FREE char *unit = text_for_terminal(tree->unit);
  uint64_t lost = 0;
  for (size_t i = 0; i < table->seconds; i++)
    lost += table->profiles[i].lost + table->profiles[i].skipped;
  char loss[48] = "";
  if (lost) snprintf(loss, sizeof loss, "; up to %" PRIu64 " lost", lost);
  return buffer_format(out, "%" PRIu64 " samples, %s of %s%s", tree->samples[SIDE_NEW],
                       format_weight(tree, tree->nodes.items->total.of[SIDE_NEW]).text, unit ?: "",
                       loss);
}
