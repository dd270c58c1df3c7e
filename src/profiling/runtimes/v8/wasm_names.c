#include "src/profiling/runtimes/v8/wasm_names.h"

#include "src/base/cursor.h"

enum { HEADER_BYTES = 8, SECTION_CUSTOM = 0, SECTION_EXPORTS = 7 };
enum { EXPORT_OF_FUNCTION = 0, NAMES_OF_FUNCTIONS = 1 };
enum { MAX_SECTIONS = 256, MAX_NAMES = 500 * 1000, MAX_NAME_BYTES = 2048 };
#define MAX_SECTION_BYTES (16 * MIB)

static const char name_section[] = "\4name";

// Bytes that follow their count.
static struct cursor take_part(struct cursor *in) {
  uint64_t bytes = cursor_varint(in);
  const void *start = cursor_take(in, bytes);
  return cursor_over(start, start ? bytes : 0);
}

static void add(struct wasm_names *names, uint64_t index, struct cursor name) {
  if (!name.left || names->offsets.count >= MAX_NAMES) return;
  names->texts.failed |= !hash_map_put_id(&names->offsets, index, names->texts.size + 1);
  buffer_append(&names->texts, name.at, MIN(name.left, MAX_NAME_BYTES));
  buffer_append(&names->texts, "", 1);
}

static void read_exports(struct wasm_names *names, struct cursor in) {
  for (uint64_t count = cursor_varint(&in); count-- && !in.failed;) {
    struct cursor name = take_part(&in);
    uint8_t kind = cursor_u8(&in);
    uint64_t index = cursor_varint(&in);
    if (!in.failed && kind == EXPORT_OF_FUNCTION && !hash_map_get(&names->offsets, index))
      add(names, index, name);
  }
}

static void read_name_section(struct wasm_names *names, struct cursor in) {
  for (take_part(&in); in.left && !in.failed;) {
    uint8_t kind = cursor_u8(&in);
    struct cursor list = take_part(&in);
    if (kind != NAMES_OF_FUNCTIONS) continue;
    for (uint64_t count = cursor_varint(&list); count-- && !list.failed;) {
      uint64_t index = cursor_varint(&list);
      add(names, index, take_part(&list));
    }
  }
}

bool wasm_names_read(struct wasm_names *names, struct remote_memory *memory, uint64_t address,
                     uint64_t bytes) {
  uint64_t offset = HEADER_BYTES;
  for (int count = 0; offset < bytes && count < MAX_SECTIONS && !memory->failed; count++) {
    uint8_t head[16];
    struct cursor in = cursor_over(head, MIN(sizeof head, bytes - offset));
    remote_memory_read(memory, address + offset, head, in.left);
    uint8_t kind = cursor_u8(&in);
    uint64_t size = cursor_varint(&in);
    if (in.failed || size > bytes - offset - (in.at - head)) break;
    offset += in.at - head + size;
    bool has_names = kind == SECTION_CUSTOM && in.left >= strlen(name_section) &&
                     !memcmp(in.at, name_section, strlen(name_section));
    if (!size || size > MAX_SECTION_BYTES || (!has_names && kind != SECTION_EXPORTS)) continue;
    AUTO_FREE uint8_t *section = malloc(size);
    if (!section || !remote_memory_read(memory, address + offset - size, section, size))
      return false;
    (has_names ? read_name_section : read_exports)(names, cursor_over(section, size));
    if (has_names) break;  // It follows the exports.
  }
  return !memory->failed && !names->texts.failed;
}

void wasm_names_deinit(struct wasm_names *names) {
  buffer_deinit(&names->texts);
  hash_map_deinit(&names->offsets);
}

const char *wasm_names_find(const struct wasm_names *names, uint32_t index) {
  uint32_t offset_plus_one = hash_map_get_id(&names->offsets, index);
  return offset_plus_one ? (const char *)names->texts.data + offset_plus_one - 1 : NULL;
}
