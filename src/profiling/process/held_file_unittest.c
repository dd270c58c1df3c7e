#include "src/profiling/process/held_file.h"

#include <fcntl.h>

#include "test/unit/unit.h"

static bool is_open(struct held_file *file) {
  AUTO_CLOSE int fd = held_file_duplicate(file);
  return fd >= 0;
}

TEST(files_close_before_an_older_root) {
  struct held_files files;
  struct held_file *held[5];
  held_files_init(&files);
  files.limit = 3;
  for (size_t i = 0; i < COUNT_OF(held); i++)
    held[i] = held_files_add(&files, i, open("/", O_PATH), i ? -1 : open("/", O_PATH));
  for (size_t i = 0; i < COUNT_OF(held); i++) {
    assert_int_equal(is_open(held[i]), i == 0 || i >= 3);
    held_file_release(held[i]);
  }
  held_files_deinit(&files);
}
