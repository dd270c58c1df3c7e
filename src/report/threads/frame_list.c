#include "src/report/threads/frame_list.h"

#include "src/base/text.h"

void frame_list_print(struct view_walk *walk, uint32_t stack, FILE *out) {
  view_walk_start(walk, stack);
  for (struct named_frame frame; view_walk_next(walk, &frame);) {
    text_print(out, "    ", frame.function, "");
    if (*frame.file) text_print(out, "  at ", frame.file, "");
    if (*frame.file && frame.line) fprintf(out, ":%u", frame.line);
    if (!*frame.file && !frame.is_unnamed && *frame.function != '[')
      text_print(out, "  in ", frame.module, "");
    fputs(walk->inline_depth ? "  (inlined)\n" : "\n", out);
  }
}

void frame_list_print_json(struct view_walk *walk, uint32_t stack, FILE *out) {
  fputs(", \"frames\": [", out);
  view_walk_start(walk, stack);
  for (struct named_frame frame; view_walk_next(walk, &frame);) {
    text_print_json(out, "{\"function\": ", frame.function);
    text_print_json(out, ", \"module\": ", frame.module);
    if (*frame.file) text_print_json(out, ", \"file\": ", frame.file);
    if (frame.line) fprintf(out, ", \"line\": %u", frame.line);
    fprintf(out, ", \"inlined\": %s}", walk->inline_depth ? "true" : "false");
    if (walk->locations.count || walk->inline_depth) fputs(", ", out);
  }
  fputs("]}", out);
}
