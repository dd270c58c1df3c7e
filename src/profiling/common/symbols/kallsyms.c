#include "src/profiling/common/symbols/kallsyms.h"

#include "src/base/hash_map.h"
#include "src/base/text.h"

enum {
  // The text gives no sizes, so a function reaches to the next symbol, within these limits.
  MAX_FUNCTION_BYTES = 128 * 1024,
  MAX_LAST_FUNCTION_BYTES = 4096,  // At the end of a module, where anything may be loaded next.
  NOT_CODE = UINT32_MAX,
};

// While the table is read, a symbol's size holds a hash of its module's name.
static int compare_starts(const void *left, const void *right) {
  const struct symbol *a = left, *b = right;
  return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->name, b->name);
}

static void add_line(struct kallsyms *table, const char *line) {
  char *rest;
  struct symbol symbol = {.start = strtoull(line, &rest, 16), .name = NOT_CODE};
  if (!symbol.start || rest[0] != ' ' || !rest[1] || rest[2] != ' ') return;
  const char *name = rest + 3;
  size_t length = strcspn(name, "\t\n");
  if (text_starts_with(name, "__pfx_") || *name == '$') return;  // Padding, and Arm's markers.
  symbol.size = (uint32_t)hash_bytes(name + length, strcspn(name + length, "\n"));
  if (strchr("tTwW", rest[1]) && strncmp(name, "_etext", length) != 0) {
    symbol.name = table->names.size;
    if (!buffer_append(&table->names, name, length) || !buffer_append(&table->names, "", 1)) return;
  }
  (void)VECTOR_PUSH(&table->symbols, symbol);
}

static size_t underscores(const struct kallsyms *table, const struct symbol *symbol) {
  if (symbol->name == NOT_CODE) return SIZE_MAX;
  return strspn((const char *)table->names.data + symbol->name, "_");
}

void kallsyms_read(struct kallsyms *table, FILE *text) {
  AUTO_FREE char *line = NULL;
  size_t capacity = 0, kept = 0;
  while (getline(&line, &capacity, text) > 0) add_line(table, line);
  VECTOR_SORT(&table->symbols, compare_starts);
  struct symbol *symbols = table->symbols.items;
  for (size_t i = 0, next, count = table->symbols.count; i < count; i = next) {
    struct symbol best = symbols[i];
    for (next = i + 1; next < count && symbols[next].start == best.start; next++) {
      if (underscores(table, &symbols[next]) < underscores(table, &best)) best = symbols[next];
    }
    bool is_last = next == count || symbols[next].size != best.size;
    uint64_t room = next < count ? symbols[next].start - best.start : UINT64_MAX;
    best.size = MIN(room, is_last ? MAX_LAST_FUNCTION_BYTES : MAX_FUNCTION_BYTES);
    if (best.name != NOT_CODE) symbols[kept++] = best;
  }
  table->symbols.count = kept;
}

void kallsyms_deinit(struct kallsyms *table) {
  VECTOR_FREE(&table->symbols);
  buffer_deinit(&table->names);
}

bool kallsyms_is_readable(void) {
  FILE *text = fopen("/proc/kallsyms", "re");
  if (!text) return false;
  // The first lines may be per-CPU offsets, one of which is truly zero.
  char line[1024];
  bool has_address = false;
  for (int i = 0; i < 16 && !has_address && fgets(line, sizeof line, text); i++) {
    has_address = strtoull(line, NULL, 16);
  }
  fclose(text);
  return has_address;
}
