// A line for each stack: its functions from the outermost, then its weight, or the old and the new.
#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/analysis/tree_names.h"
#include "src/report/report.h"

// A semicolon would split the frame, and a control character might end the line.
static char *escape(const char *name) {
  char *text = text_for_terminal(name);
  for (char *at = text; at && (at = strchr(at, ';'));) *at = ':';
  return text;
}

bool write_folded(struct report *report, struct error *error) {
  FILE *out = report->options.style.out;
  AUTO_CALL_TREE struct call_tree tree = {0};
  AUTO_BUFFER struct buffer line = {0};
  AUTO_VECTOR VECTOR(size_t) ends = {0};  // Of the line, by depth.
  tree_names names = {0};
  bool has_memory = report_build_tree(report, &tree) &&
                    VECTOR_RESERVE(&names, tree.names.ids.highest + (size_t)1);
  names.count = names.capacity;
  for (uint32_t depth = 0, id = 0; has_memory && (id = call_tree_next(&tree, id, true, &depth));) {
    const struct call_node *node = &tree.nodes.items[id];
    char **name = &names.items[node->function];
    *name = *name ?: escape(call_tree_name(&tree, node->function));
    has_memory = *name && VECTOR_RESERVE(&ends, depth + (size_t)1);
    if (!has_memory) break;
    line.size = ends.items[depth - 1];
    has_memory = buffer_append(&line, ";", depth > 1) && buffer_append(&line, *name, strlen(*name));
    ends.items[depth] = line.size;
    if (!node->self.of[SIDE_NEW] && !node->self.of[SIDE_OLD]) continue;
    fwrite(line.data, 1, line.size, out);
    if (tree.has_old) fprintf(out, " %" PRIu64, node->self.of[SIDE_OLD]);
    fprintf(out, " %" PRIu64 "\n", node->self.of[SIDE_NEW]);
  }
  tree_names_deinit(&names);
  return has_memory || error_out_of_memory(error);
}
