#include "src/profiling/elf/elf_symbols.h"

#include <fcntl.h>

#include "src/profiling/elf/cfi_check.h"
#include "src/profiling/elf/fde_list.h"
#include "test/unit/unit.h"

static const char *name_at(const struct symbol_collector *table, uint64_t address) {
  const struct symbol *symbol = ranges_find(table->symbols.items, table->symbols.count, address);
  return symbol ? (const char *)table->names.data + symbol->name : "";
}

TEST(an_address_has_the_best_known_name_of_the_function_that_holds_it) {
  static const struct symbol_candidate symbols[] = {{100, 20, 0, "__open", 6, SYMBOL_GLOBAL},
                                                    {100, 20, 0, "open", 4, SYMBOL_WEAK},
                                                    {100, 20, 0, "old", 3, SYMBOL_OBSOLETE},
                                                    {110, 0, 900, "label", 5, SYMBOL_LOCAL},
                                                    {200, 0, 0, "sizeless", 8, SYMBOL_GLOBAL}};
  struct symbol_collector table = {0};
  for (size_t i = 0; i < COUNT_OF(symbols); i++) symbol_collector_add(&table, symbols[i]);
  symbol_collector_finish(&table, &(struct fde_range){200, .size = 8}, 1);
  assert_string_equal(name_at(&table, 115), "open");
  assert_string_equal(name_at(&table, 207), "sizeless");
  assert_true(!*name_at(&table, 120) && !*name_at(&table, 208));
  symbol_collector_deinit(&table);
}

TEST(a_programs_symbols_and_unwind_entries_agree) {
  AUTO_ELF_FILE struct elf_file file;
  assert_true(elf_file_open(&file, open("/proc/self/exe", O_RDONLY)));
  fde_list fdes = {0};
  fde_list_collect(&file, fde_list_find_eh_frame(&file), true, &fdes, &(uint64_t){0});
  uint64_t start = elf_symbols_find(&file, "main");
  const struct fde_range *fde = ranges_find(fdes.items, fdes.count, start + 1);
  assert_true(start && fde && fde->start == start && !elf_symbols_find(&file, "mai"));
  VECTOR_FREE(&fdes);
}

TEST(cfi_that_would_swell_libdw_is_refused) {
  assert_true(cfi_check(cursor_over("\x07\xff\x01", 3), 8, &(uint64_t){0}));  // Register 255.
  assert_false(cfi_check(cursor_over("\x07\x80\x02", 3), 8, &(uint64_t){0}));
}
