// The page is the files of this folder, and its data. The script and the data are compressed.
#include <resolv.h>
#include <zlib.h>

#include "src/report/page/page.h"

#define FILE_OF_PAGE(name) ".incbin \"src/report/page/" name "\"\n"
#define TEXT(text) ".ascii \"" text "\"\n"

// clang-format off
__asm__(
    ".pushsection .rodata\n"
    "page_start:\n"
    FILE_OF_PAGE("page.html")
    TEXT("<style>")
    FILE_OF_PAGE("page.css")
    TEXT("</style><script>")
    FILE_OF_PAGE("loader.js")
    TEXT("</script>")
    ".byte 0\n"
    "page_script:\n"
    ".incbin \"gen/src/report/page/script.js\"\n"
    ".byte 0\n"
    ".popsection");
// clang-format on
extern const char page_start[] __attribute__((visibility("hidden")));
extern const char page_script[] __attribute__((visibility("hidden")));

enum { LEVEL = 4, LINE_BYTES = 3 * 1024 };

struct packer {
  z_stream stream;
  uint8_t line[LINE_BYTES];
  FILE *out;
};

// Writes what has been compressed as lines of Base64. Only the last one may be short.
static void pack(struct packer *packer, int flush) {
  for (int status = Z_OK; status == Z_OK && (packer->stream.avail_in || flush);) {
    status = deflate(&packer->stream, flush);
    if (packer->stream.avail_out && status != Z_STREAM_END) continue;
    char text[LINE_BYTES / 3 * 4 + 1];
    b64_ntop(packer->line, LINE_BYTES - packer->stream.avail_out, text, sizeof text);
    fprintf(packer->out, "%s\n", text);
    packer->stream.next_out = packer->line;
    packer->stream.avail_out = LINE_BYTES;
  }
}

static ssize_t on_data(void *context, const char *bytes, size_t size) {
  struct packer *packer = context;
  packer->stream.next_in = (Bytef *)bytes;
  packer->stream.avail_in = size;
  pack(packer, Z_NO_FLUSH);
  return (ssize_t)size;
}

static ssize_t on_text(void *out, const char *text, size_t size) {
  for (size_t i = 0; i < size; i++)
    fprintf(out, text[i] == '<' || text[i] == '&' ? "&#%d;" : "%c", text[i]);
  return (ssize_t)size;
}

// For a reader that runs no script, such as a preview in a mail. A small profile is listed whole.
static bool print_table(struct text_report *text, bool is_diff, FILE *out) {
  enum { ROWS = 40, MAX_WHOLE_ROWS = 400 };
  AUTO_FREE bool *has_weight = calloc(text->names.count, sizeof *has_weight);
  text->style.out =
      has_weight ? fopencookie(out, "w", (cookie_io_functions_t){.write = on_text}) : NULL;
  if (!text->style.out) return false;
  size_t count = 0;
  VECTOR_EACH (node, &text->tree.nodes) {
    if (!node->total.of[SIDE_NEW]) continue;
    count += !has_weight[call_tree_base(&text->tree, node->function)];
    has_weight[call_tree_base(&text->tree, node->function)] = true;
  }
  text->style.max_rows = count < MAX_WHOLE_ROWS ? 0 : ROWS;
  fprintf(out, "<noscript><pre>%s",
          is_diff ? "With no script, only the new side is shown.\n\n" : "");
  bool is_done = text_print_hottest(text, true, text->style.max_rows ? NULL : has_weight);
  fclose(text->style.out);
  fputs("</pre></noscript>", out);
  return is_done;
}

static int on_close(void *context) {
  struct packer *packer = context;
  pack(packer, Z_FINISH);
  fputs("</script>\n", packer->out);
  return deflateEnd(&packer->stream);
}

// Starts an element for unpack() in loader.js, and returns the stream of its contents, or null.
static FILE *open_packed(struct packer *packer, const char *id, FILE *out) {
  *packer = (struct packer){{.next_out = packer->line, .avail_out = LINE_BYTES}, .out = out};
  if (deflateInit(&packer->stream, LEVEL) != Z_OK) return NULL;
  fprintf(out, "<script id=%s type=application/octet-stream>", id);
  FILE *packed =
      fopencookie(packer, "w", (cookie_io_functions_t){.write = on_data, .close = on_close});
  if (!packed) deflateEnd(&packer->stream);
  return packed;
}

bool write_html(struct report *report, struct error *error) {
  FILE *out = report->options.style.out, *packed;
  AUTO_TEXT_REPORT struct text_report text = {0};
  struct packer packer;
  fputs(page_start, out);
  if (!(packed = open_packed(&packer, "script", out))) return error_out_of_memory(error);
  fputs(page_script, packed);
  fclose(packed);
  if (!(packed = open_packed(&packer, "data", out))) return error_out_of_memory(error);
  bool is_done = page_data_print(report, &text, packed);
  fclose(packed);
  return (is_done && print_table(&text, report_is_diff(report), out)) || error_out_of_memory(error);
}
