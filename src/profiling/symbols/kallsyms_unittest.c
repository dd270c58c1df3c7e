#include "src/profiling/symbols/kallsyms.h"

#include "test/unit/unit.h"

static const char *name_at(const struct kallsyms *table, uint64_t address) {
  const struct symbol *symbol = ranges_find(table->symbols.items, table->symbols.count, address);
  return symbol ? (const char *)table->names.data + symbol->name : "";
}

TEST(functions_of_the_kernel_of_modules_and_of_bpf_have_their_ranges) {
  char text[] =
      "1000 T __x64_read\n1000 T read\n1100 t __pfx_write\n1110 t write\n1200 D data\n"
      "90000 t bpf_prog_1_f\t[bpf]\n50000 t fuse_read\t[fuse]\n0 T hidden\n";
  FILE *file = fmemopen(text, strlen(text), "r");
  struct kallsyms table = {0};
  kallsyms_read(&table, file);
  const struct {
    uint64_t address;
    const char *name;
  } expected[] = {{0xfff, ""},
                  {0x1000, "read"},
                  {0x11ff, "write"},
                  {0x1200, ""},
                  {0x50010, "fuse_read"},
                  {0x60000, ""},
                  {0x90001, "bpf_prog_1_f"}};
  for (size_t i = 0; i < COUNT_OF(expected); i++)
    assert_string_equal(name_at(&table, expected[i].address), expected[i].name);
  kallsyms_deinit(&table);
  fclose(file);
}
