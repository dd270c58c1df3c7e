// A program's file, as the preload library reads it before an exec.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/profiling/memory/program_check.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  // A script would have a file of this machine read.
  if (in.left > 2 && !memcmp(in.at, "#!", 2) && memchr(in.at, '/', in.left)) return;
  AUTO_CLOSE int file = memfd_create("program", MFD_CLOEXEC);
  if (file < 0 || !file_write_all(file, in.at, in.left)) abort();
  program_check_find_obstacle(file, &(bool){false});
}
