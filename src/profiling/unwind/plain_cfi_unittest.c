#include "src/profiling/unwind/plain_cfi.h"

#include <fcntl.h>
#include <link.h>

#include "src/profiling/helper/image_builder.h"
#include "src/profiling/unwind/cfi.h"
#include "test/unit/unit.h"

struct counts {
  size_t rows;
  size_t plain_rows;
};

static void compare_at(const struct module *module, const struct fde_range *fde, uint64_t address) {
  struct rule ours = cfi_rule_in(module, fde, address), libdws = cfi_rule(module, address);
  assert_memory_equal(&ours, &libdws, sizeof ours);
}

static void compare_rows(const struct module *module, const struct fde_range *fde,
                         struct counts *counts) {
  for (Dwarf_Addr start = fde->start, end; start - fde->start < fde->size; start = end) {
    AUTO_FREE Dwarf_Frame *row = cfi_find_row(module, start);
    if (!row || dwarf_frame_info(row, NULL, &end, NULL) < 0) return;
    compare_at(module, fde, start);
    compare_at(module, fde, end - 1);
    if (start > fde->start) compare_at(module, fde, start - 1);
    counts->rows++;
    counts->plain_rows += plain_cfi_find_row(module->image, fde, start, &(struct plain_row){0});
  }
}

static void compare_file(const char *path, struct counts *counts) {
  AUTO_ELF_FILE struct elf_file file;
  if (!elf_file_open(&file, open(path, O_RDONLY))) return;  // The vDSO has no file.
  AUTO_CLOSE int image = image_build(&file, &(struct debug_search){-1, "", .folders = ""}, NULL,
                                     &(struct file_reply){0});
  struct module *module = calloc(1, sizeof *module);
  assert_present(module);
  assert_true(module_attach_image(module, image));
  const struct fde_range *fdes = image_part(module->image, IMAGE_EH_FDES);
  for (size_t i = 0; i < module->image->parts[IMAGE_EH_FDES].size / sizeof *fdes; i++)
    compare_rows(module, &fdes[i], counts);
  module_destroy(module, &(struct module_context){0});
}

TEST(each_row_of_this_program_and_its_libraries_gives_the_rule_that_libdw_does) {
  struct counts counts = {0};
  for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
    compare_file(*object->l_name ? object->l_name : "/proc/self/exe", &counts);
  assert_true(counts.rows > 10000 && counts.plain_rows > counts.rows / 4);
}
