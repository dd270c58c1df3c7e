// The page is the files in page/, and its data. The script and the data are compressed.
#include <resolv.h>
#include <zlib.h>

#include "src/report/page/page_data.h"
#include "src/report/text/text.h"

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
    FILE_OF_PAGE("data.js")
    FILE_OF_PAGE("format.js")
    FILE_OF_PAGE("state.js")
    FILE_OF_PAGE("weights.js")
    FILE_OF_PAGE("changes.js")
    FILE_OF_PAGE("search.js")
    FILE_OF_PAGE("call_graph.js")
    FILE_OF_PAGE("zoom.js")
    FILE_OF_PAGE("flame_graph.js")
    FILE_OF_PAGE("functions.js")
    FILE_OF_PAGE("source.js")
    FILE_OF_PAGE("threads.js")
    FILE_OF_PAGE("range.js")
    FILE_OF_PAGE("tracks.js")
    FILE_OF_PAGE("main.js")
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

// For a reader that runs no script, such as a preview in a mail.
static bool print_table(const struct page *page, FILE *out) {
  enum { ROWS = 40 };
  struct call_tree tree = {0};
  struct text_report text = {0};
  FILE *escaped = fopencookie(out, "w", (cookie_io_functions_t){.write = on_text});
  fputs("<noscript><pre>", out);
  if (page->profiles[SIDE_OLD]) fputs("With no script, only the new side is shown.\n\n", out);
  bool is_done = escaped &&
                 call_tree_add(&tree, page->profiles[SIDE_NEW], page->views[SIDE_NEW], SIDE_NEW) &&
                 call_tree_finish(&tree) &&
                 text_report_init(&text, &tree,
                                  (struct text_style){escaped, .max_name_bytes = USUAL_NAME_BYTES});
  text.style.max_rows = tree.names.ids.highest < 10 * ROWS ? 0 : ROWS;
  is_done = is_done && format_hottest(&text, true, NULL);
  if (escaped) fclose(escaped);
  fputs("</pre></noscript>", out);
  text_report_deinit(&text);
  call_tree_deinit(&tree);
  return is_done;
}

static bool print_script(const struct page *page, FILE *out) {
  (void)page;
  return fputs(page_script, out) >= 0;
}

// Writes an element for unpack() in page/loader.js.
static bool print_packed(const char *id, bool (*print)(const struct page *, FILE *),
                         const struct page *page, FILE *out) {
  struct packer packer = {{.next_out = packer.line, .avail_out = LINE_BYTES}, .out = out};
  if (deflateInit(&packer.stream, LEVEL) != Z_OK) return false;
  fprintf(out, "<script id=%s type=application/octet-stream>", id);
  FILE *packed = fopencookie(&packer, "w", (cookie_io_functions_t){.write = on_data});
  bool is_done = packed && print(page, packed);
  if (packed) fclose(packed);
  pack(&packer, Z_FINISH);
  deflateEnd(&packer.stream);
  fputs("</script>\n", out);
  return is_done;
}

bool format_html(const struct page *page, FILE *out) {
  fputs(page_start, out);
  return print_table(page, out) && print_packed("script", print_script, page, out) &&
         print_packed("data", page_data_print, page, out);
}
