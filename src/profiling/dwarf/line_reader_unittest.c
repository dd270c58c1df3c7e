#include "src/profiling/dwarf/line_reader.h"

#include <fcntl.h>
#include <link.h>

#include "test/unit/unit.h"

static __attribute__((noinline)) void find_call(uint64_t *address) {
  *address = (uintptr_t)__builtin_return_address(0) - 1 - _r_debug.r_map->l_addr;
}

static inline __attribute__((always_inline)) uint32_t inlined(uint64_t *address) {
  return find_call(address), __LINE__;
}

TEST(an_inlined_call_has_the_line_of_each_function) {
  uint64_t address;
  uint32_t inner_line = inlined(&address), outer_line = __LINE__;
  AUTO_ELF_FILE struct elf_file file;
  assert_true(elf_file_open(&file, open("/proc/self/exe", O_RDONLY)));
  Dwarf *dwarf = dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
  struct line_reader reader = {&file, dwarf, .cache = &(struct cache_entry){0}};
  struct source_line lines[MAX_INLINE_DEPTH];
  line_reader_start(&reader, (uint64_t[]){address, 0}, 2);
  assert_int_equal(line_reader_find(&reader, address, lines), 2);
  assert_true(!strcmp(lines[0].function, "inlined") && lines[0].line == inner_line);
  assert_true(!strcmp(lines[1].function, __func__) && lines[1].line == outer_line);
  assert_contains(lines[1].file, "line_reader_unittest.c");
  assert_int_equal(line_reader_find(&reader, 0, lines), 0);
  line_reader_deinit(&reader);
  dwarf_end(dwarf);
}

TEST(a_units_table_has_the_lines_that_libdw_finds) {
  AUTO_ELF_FILE struct elf_file file;
  assert_true(elf_file_open(&file, open("/proc/self/exe", O_RDONLY)));
  Dwarf *dwarf = dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
  size_t found = 0;
  Dwarf_Die unit;
  for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL);) {
    struct unit_table table = {0};
    AUTO_VECTOR entry_ranges ranges = {0};
    unit_table_write(&table.bytes, &unit, &unit);
    assert_true(unit_table_parse(&table));
    entry_ranges_add(&ranges, unit);
    VECTOR_EACH (range, &ranges) {
      for (uint64_t address = range->start - 1; address <= range->end; address++) {
        Dwarf_Line *expected = dwarf_getsrc_die(&unit, address);
        const struct line_row *row = unit_table_find_row(&table, address);
        int line = 0;
        found += !dwarf_lineno(expected, &line);
        assert_int_equal(row ? row->line : 0, line);
        assert_string_equal(row ? unit_table_file(&table, row->file) : "",
                            dwarf_linesrc(expected, NULL, NULL) ?: "");
      }
    }
    buffer_deinit(&table.bytes);
  }
  assert_true(found > 1000);
  dwarf_end(dwarf);
}
