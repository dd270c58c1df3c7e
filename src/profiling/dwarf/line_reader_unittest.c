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
  struct line_reader reader;
  struct source_line lines[MAX_INLINE_DEPTH];
  line_reader_init(&reader, &file, dwarf);
  assert_int_equal(line_reader_find(&reader, address, lines), 2);
  assert_true(!strcmp(lines[0].function, "inlined") && lines[0].line == inner_line);
  assert_true(!strcmp(lines[1].function, __func__) && lines[1].line == outer_line);
  assert_contains(lines[1].file, "line_reader_unittest.c");
  assert_int_equal(line_reader_find(&reader, 0, lines), 0);
  line_reader_deinit(&reader);
  dwarf_end(dwarf);
}
