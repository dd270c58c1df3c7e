#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/formats.h"

__asm__(
    ".pushsection .rodata\n"
    "flame_graph_page: .incbin \"src/report/flame_graph.html\"\n"
    ".byte 0\n"
    ".popsection");
extern const char flame_graph_page[] __attribute__((visibility("hidden")));

#define DATA_PLACE "@DATA@"

bool format_html(const struct call_tree *tree, const char *title, FILE *out) {
  const char *place = strstr(flame_graph_page, DATA_PLACE);
  fwrite(flame_graph_page, 1, place - flame_graph_page, out);
  fputs("{\"title\":", out);
  bool has_memory = text_print_json(title, out);
  fputs(",\"unit\":", out);
  has_memory &= text_print_json(tree->unit, out);
  fprintf(out, ",\"isTime\":%d,\"isBytes\":%d,\"hasOld\":%d,\n\"names\":[\"\"", tree->is_time,
          tree->is_bytes, tree->has_old);
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++) {
    fputs(",\n", out);
    has_memory &= text_print_json(call_tree_name(tree, id), out);
  }
  fputs("],\n\"modules\":[0", out);
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++)
    fprintf(out, ",%u", tree->functions.items[id].module);
  fputs("],\n\"nodes\":[0,0,0,0", out);
  for (size_t id = 1; id < tree->nodes.count; id++) {
    const struct call_node *node = &tree->nodes.items[id];
    fprintf(out, ",\n%u,%u,%" PRIu64 ",%" PRIu64, node->parent, node->function,
            node->self.of[SIDE_NEW], node->self.of[SIDE_OLD]);
  }
  fprintf(out, "]}%s", place + strlen(DATA_PLACE));
  return has_memory;
}
