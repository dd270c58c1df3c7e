#include "src/profiling/debug_files/debug_files.h"

#include <fcntl.h>

#include "src/profiling/debug_files/file_finder.h"
#include "test/unit/unit.h"

TEST(a_search_keeps_to_regular_files_to_its_root_and_to_the_build_id) {
  char folder[] = "/tmp/tperf-files-XXXXXX";
  AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
  AUTO_CLOSE int root = open(mkdtemp(folder) ?: "", O_PATH);
  assert_true(program && !symlinkat(program, root, "any name") && !mkfifoat(root, "fifo", 0600));
  assert_true(file_finder_open(root, "/fifo") < 0 && file_finder_open(root, "/any name") < 0);
  AUTO_ELF_FILE struct elf_file own, found = {0}, wrong = {0};
  assert_true(elf_file_open(&own, file_finder_open(-1, program)));
  struct debug_search search = {-1, "/gone/program", .folders = folder};
  struct elf_file stripped = {.build_id = own.build_id};
  assert_true(debug_files_open_separate(&search, &stripped, &found) && found.size == own.size);
  stripped.build_id.bytes[0]++;
  assert_false(debug_files_open_separate(&search, &stripped, &wrong));
  assert_false(unlinkat(root, "any name", 0) || unlinkat(root, "fifo", 0) || rmdir(folder));
}
