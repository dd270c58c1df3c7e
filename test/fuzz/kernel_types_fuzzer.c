// The kernel's description of its types, as far as the offsets of a task's fields.
#include <sys/mman.h>

#include "src/profiling/capture/bpf/kernel_types.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_CLOSE int fd = memfd_create("types", 0);
  AUTO_BUFFER struct buffer path = {0};
  uint32_t offsets[2];
  if (write(fd, in.at, in.left) < 0) abort();
  kernel_types_find_offsets(buffer_format(&path, "/proc/self/fd/%d", fd),
                            (const char *[]){"mm", "mm.mm.mm"}, COUNT_OF(offsets), offsets);
}
