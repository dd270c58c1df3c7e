#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/formats.h"

// A semicolon would split the frame, and a control character might end the line.
static char *escape(const char *name) {
  char *text = text_for_terminal(name);
  for (char *at = text; at && (at = strchr(at, ';'));) *at = ':';
  return text;
}

bool format_folded(const struct call_tree *tree, FILE *out) {
  AUTO_BUFFER struct buffer line = {0};
  VECTOR(size_t) ends = {0};  // Of the line, by depth.
  struct hash_map names = {0};
  bool has_memory = true;
  for (uint32_t depth = 0, id = 0; has_memory && (id = call_tree_next(tree, id, true, &depth));) {
    const struct call_node *node = &tree->nodes.items[id];
    char *name = hash_map_get(&names, node->function);
    if (!name && (name = escape(call_tree_name(tree, node->function))) &&
        !hash_map_put(&names, node->function, name)) {
      free(name);
      name = NULL;
    }
    has_memory = name && VECTOR_RESERVE(&ends, depth + (size_t)1);
    if (!has_memory) break;
    line.size = ends.items[depth - 1];
    has_memory = buffer_append(&line, ";", depth > 1) && buffer_append(&line, name, strlen(name));
    ends.items[depth] = line.size;
    if (!node->self.of[SIDE_NEW] && !node->self.of[SIDE_OLD]) continue;
    fwrite(line.data, 1, line.size, out);
    if (tree->has_old) fprintf(out, " %" PRIu64, node->self.of[SIDE_OLD]);
    fprintf(out, " %" PRIu64 "\n", node->self.of[SIDE_NEW]);
  }
  hash_map_free_all(&names);
  VECTOR_FREE(&ends);
  return has_memory;
}
