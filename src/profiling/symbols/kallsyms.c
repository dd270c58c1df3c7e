#include "src/profiling/symbols/kallsyms.h"

#include "src/base/hash_map.h"
#include "src/base/text.h"

enum {
  // The text gives no sizes, so a function reaches to the next symbol, within these limits.
  MAX_FUNCTION_BYTES = 128 * 1024,
  MAX_LAST_FUNCTION_BYTES = 4096,  // At the end of a module, where anything may be loaded next.
};

// A line of the text. A symbol that is no function only ends the one before it.
struct entry {
  uint64_t start;
  uint32_t name;
  uint16_t module_hash;
  uint8_t underscores;  // At the start of its name. Of aliases, the one with the fewest is kept.
  bool is_code;
};

static int compare_best_first(const void *left, const void *right) {
  const struct entry *a = left, *b = right;
  return COMPARE(a->start, b->start) ?: COMPARE(b->is_code, a->is_code) ?: COMPARE(a->underscores, b->underscores) ?: COMPARE(a->name, b->name);
}

static bool parse_line(struct kallsyms *table, const char *line, struct entry *entry) {
  char *rest;
  uint64_t start = strtoull(line, &rest, 16);
  if (!start || rest[0] != ' ' || !rest[1] || rest[2] != ' ') return false;
  const char *name = rest + 3;
  size_t length = strcspn(name, "\t\n");
  if (text_starts_with(name, "__pfx_") || *name == '$')
    return false;  // Padding, and Arm's markers.
  *entry = (struct entry){
      start, table->names.size, hash_bytes(name + length, strcspn(name + length, "\n")),
      strspn(name, "_"), strchr("tTwW", rest[1]) && strncmp(name, "_etext", length) != 0};
  return !entry->is_code ||
         (buffer_append(&table->names, name, length) && buffer_append(&table->names, "", 1));
}

void kallsyms_read(struct kallsyms *table, FILE *text) {
  AUTO_FREE char *line = NULL;
  size_t capacity = 0;
  VECTOR(struct entry) entries = {0};
  for (struct entry entry; getline(&line, &capacity, text) > 0;) {
    if (parse_line(table, line, &entry)) (void)VECTOR_PUSH(&entries, entry);
  }
  VECTOR_SORT(&entries, compare_best_first);
  for (size_t i = 0, next; i < entries.count; i = next) {
    struct entry best = entries.items[i];
    for (next = i + 1; next < entries.count && entries.items[next].start == best.start;) next++;
    bool is_last = next == entries.count || entries.items[next].module_hash != best.module_hash;
    uint64_t room = next < entries.count ? entries.items[next].start - best.start : UINT64_MAX;
    struct symbol symbol = {
        best.start, MIN(room, is_last ? MAX_LAST_FUNCTION_BYTES : MAX_FUNCTION_BYTES), best.name};
    if (best.is_code) (void)VECTOR_PUSH(&table->symbols, symbol);
  }
  VECTOR_FREE(&entries);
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
