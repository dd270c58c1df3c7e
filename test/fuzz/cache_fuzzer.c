// An entry of the cache: as a file with damage, and as records that pass their checksums.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/profiling/cache/cache_entry.h"
#include "src/profiling/dwarf/chosen_units.h"
#include "src/profiling/dwarf/unit_table.h"
#include "src/profiling/helper/image.h"
#include "src/profiling/helper/image_check.h"
#include "test/fuzz/fuzzer.h"

enum { RECORDS = 3 };

static void use_as_table(struct cursor record) {
  struct unit_table table = {0};
  buffer_append(&table.bytes, record.at, record.left);
  unit_table_parse(&table);
  for (uint64_t address = 1; address; address <<= 4) {
    const struct line_row *row = unit_table_find_row(&table, address);
    if (strlen(unit_table_file(&table, row ? row->file : 0)) > record.left) abort();
    entry_ranges_find(table.functions, table.function_count, address);
  }
  buffer_deinit(&table.bytes);
}

static void use_as_image(struct cursor record) {
  AUTO_CLOSE int fd = file_in_memory("image", record.at, record.left);
  if (!image_check(fd)) return;
  AUTO_FREE struct image *image = (struct image *)fuzz_text(record);
  for (int part = 0; part < IMAGE_PART_COUNT; part++)
    hash_bytes(image_part(image, part), image->parts[part].size);
  for (uint64_t address = 1; address; address <<= 4) {
    const struct symbol *symbol =
        image_find(image, IMAGE_STUBS, address) ?: image_find(image, IMAGE_SYMBOLS, address);
    const char *names = image_part(image, IMAGE_NAMES);
    if (symbol && strlen(names + symbol->name) >= image->parts[IMAGE_NAMES].size) abort();
  }
}

// Each change is a place and a byte, which at zero cuts the file there.
static void damage(int fd, struct cursor changes) {
  while (changes.left >= 3) {
    off_t offset = cursor_u16(&changes);
    uint8_t byte = cursor_u8(&changes);
    if (byte ? pwrite(fd, &byte, 1, offset) < 0 : ftruncate(fd, offset)) abort();
  }
}

// Whatever is read back must be what was written.
FUZZ() {
  struct cursor records[RECORDS];
  AUTO_CACHE_ENTRY struct cache_entry entry = {
      true, file_in_memory("entry", &(struct cache_key){0}, sizeof(struct cache_key)),
      .room_bytes = MIB};
  for (int id = 0; id < RECORDS; id++) {
    records[id] = fuzz_part(&in);
    use_as_table(records[id]);
    use_as_image(records[id]);
    chosen_units_stands_alone(records[id]);
    cache_entry_add(&entry, id, records[id].at, records[id].left);
  }
  bool is_damaged = !in.failed && in.left >= 3;
  if (is_damaged) damage(entry.fd, in);
  entry.size = lseek(entry.fd, 0, SEEK_END);
  AUTO_BUFFER struct buffer read = {0};
  for (int id = 0; id < RECORDS; id++) {
    AUTO_CLOSE int copy = id % 2 ? cache_entry_read_as_file(&entry, id, "record") : -1;
    bool is_found = id % 2 ? !lseek(copy, 0, SEEK_SET) && file_read_fd(&read, MIB, copy)
                           : cache_entry_read(&entry, id, &read);
    if (is_found
            ? read.size != records[id].left || memcmp(read.data, records[id].at, read.size) != 0
            : !is_damaged)
      abort();
  }
}
