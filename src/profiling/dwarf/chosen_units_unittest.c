#include "src/profiling/dwarf/chosen_units.h"

#include <dwarf.h>
#include <fcntl.h>

#include "src/base/vector.h"
#include "src/profiling/dwarf/dwarf_tree.h"
#include "test/unit/unit.h"

static bool stands_alone_with(uint8_t form) {
  // The constant has the number of a form that refers to another unit.
  uint8_t table[] = {1,
                     DW_TAG_variable,
                     0,
                     DW_AT_decl_line,
                     DW_FORM_implicit_const,
                     DW_FORM_ref_addr,
                     0,
                     0,
                     2,
                     DW_TAG_inlined_subroutine,
                     1,
                     DW_AT_abstract_origin,
                     form,
                     0,
                     0,
                     0};
  assert_false(chosen_units_stands_alone(cursor_over(table, sizeof table - 1)));
  return chosen_units_stands_alone(cursor_over(table, sizeof table));
}

TEST(a_unit_that_may_refer_to_another_does_not_stand_alone) {
  assert_true(stands_alone_with(DW_FORM_ref4));
  assert_false(stands_alone_with(DW_FORM_ref_addr));
  assert_false(stands_alone_with(DW_FORM_ref_sig8));
  assert_false(stands_alone_with(DW_FORM_indirect));
}

static Dwarf *open_own_dwarf(struct elf_file *file) {
  assert_true(elf_file_open(file, open("/proc/self/exe", O_RDONLY)));
  return dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

TEST(the_chosen_units_stay_as_they_were_and_the_others_go) {
  AUTO_ELF_FILE struct elf_file whole_file, file;
  Dwarf *whole = open_own_dwarf(&whole_file), *dwarf = open_own_dwarf(&file);
  AUTO_VECTOR VECTOR(uint64_t) starts = {0};
  Dwarf_Die unit, kept;
  size_t number = 0;
  for (Dwarf_CU *at = NULL; !dwarf_get_units(whole, at, &at, NULL, NULL, &unit, NULL); number++)
    if (number % 4 >= 2)
      assert_true(VECTOR_PUSH(&starts, dwarf_dieoffset(&unit) - dwarf_cuoffset(&unit)));
  assert_true(starts.count > 2);
  assert_false(chosen_units_keep_only(&file, dwarf, starts.items, starts.count, 100));
  assert_true(chosen_units_keep_only(&file, dwarf, starts.items, starts.count, UINT64_MAX));
  number = 0;
  for (Dwarf_CU *at = NULL; !dwarf_get_units(whole, at, &at, NULL, NULL, &unit, NULL); number++) {
    if (number % 4 < 2) {
      assert_null(dwarf_diename(dwarf_offdie(dwarf, dwarf_dieoffset(&unit), &kept)));
      continue;
    }
    DWARF_EACH_CHILD (child, &unit) {
      assert_present(dwarf_offdie(dwarf, dwarf_dieoffset(&child), &kept));
      assert_int_equal(dwarf_tag(&kept), dwarf_tag(&child));
      assert_string_equal(dwarf_diename(&kept) ?: "", dwarf_diename(&child) ?: "");
    }
  }
  dwarf_end(dwarf);
  dwarf_end(whole);
}
