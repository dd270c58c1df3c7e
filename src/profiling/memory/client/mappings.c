#include "src/profiling/memory/client/mappings.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/sandbox.h"

static void send_if_executable(struct ring_writer *writer, const char *line, size_t length,
                               uint64_t time_ns) {
  const char *rights = memchr(line, ' ', length);
  if (rights && rights + 3 < line + length && rights[3] == 'x' && length < HEAP_MAX_LINE_BYTES &&
      heap_record_room(length) <= writer->ring_bytes / 2)
    ring_writer_put(writer, HEAP_MAPPING, time_ns, line, length);
}

void mappings_send(struct ring_writer *writer, struct mappings_scratch *scratch) {
  uint64_t time_ns = clock_ns(CLOCK_REALTIME);
  // Once the main thread has exited, /proc/self shows none.
  long fd = sandbox_forbids(FOR_MAPPINGS)
                ? -1
                : syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
  ring_writer_put(writer, fd < 0 ? HEAP_MAPPINGS_UNKNOWN : HEAP_MAPPINGS_START, time_ns, NULL, 0);
  char *text = scratch->text;
  size_t size = 0;
  for (long got;
       fd >= 0 && (got = syscall(SYS_read, fd, text + size, sizeof scratch->text - size)) > 0;) {
    size += got;
    char *line = text;
    for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1)
      send_if_executable(writer, line, end - line, time_ns);
    size = (text + size - line) % sizeof scratch->text;  // A line that fills it is dropped.
    memmove(text, line, size);
  }
  if (fd >= 0) syscall(SYS_close, fd);
  ring_writer_wake_reader(writer);
}

static struct { __typeof__(mremap) *mremap; } next;

__attribute__((constructor)) static void find_next(void) { (void)NEXT(mremap); }

// Code may now lie where the daemon sees a file's. glibc's realloc does not come through here.
EXPORTED void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
  va_list list;
  va_start(list, flags);
  void *moved = NEXT(mremap)(old, old_bytes, bytes, flags, va_arg(list, void *));
  va_end(list);
  if (moved != old) client.are_mappings_sent = false;
  return moved;
}
