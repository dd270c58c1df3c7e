// The functions with which a program maps anonymous memory itself. The daemon measures how much of
// each region is resident. We do so too where it would come too late: for a region that is about to
// go, and for the last one when the next is mapped, as an allocator does once that is full.
#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/sandbox.h"

enum { MAX_MEASURED_BYTES = 1 << 30, MAX_EXIT_WAIT_MS = 2000, EXIT_SLICE_MS = 20 };

#define FUNCTIONS(X) X(mmap) X(mmap64) X(munmap) X(mremap) X(brk) X(sbrk) X(_exit)

#define AS_FIELD(name) __typeof__(name) *name;  // NOLINT(bugprone-macro-parentheses)
static struct { FUNCTIONS(AS_FIELD) } next;

FUNCTIONS(DEFINE_OWN)

__attribute__((constructor)) void regions_link(void) { FUNCTIONS(LINK_NEXT) }

static struct heap_region region_of(const void *start, size_t bytes) {
  uintptr_t page_bytes = getpagesize();
  return (struct heap_region){roundup((uintptr_t)start, page_bytes),
                              roundup((uintptr_t)start + bytes, page_bytes)};
}

static void send_region(enum heap_record_kind kind, struct heap_region region, uint64_t value) {
  ring_writer_put(&client.writer, kind, value, &region, sizeof region);
  client.control->region_changes++;
}

static void measure(struct heap_region region) {
  uint8_t *pages = (uint8_t *)client.maps_text;
  uint64_t page_bytes = getpagesize(), resident_bytes = 0;
  if (region.end - region.start > MAX_MEASURED_BYTES || sandbox_forbids(FOR_MEASURING)) return;
  for (uint64_t start = region.start, bytes; start < region.end; start += bytes) {
    bytes = MIN(region.end - start, sizeof client.maps_text * page_bytes);
    if (syscall(SYS_mincore, start, bytes, pages)) return;
    for (size_t i = 0; i < bytes / page_bytes; i++) resident_bytes += (pages[i] & 1) * page_bytes;
  }
  send_region(HEAP_REGION_MEASURED, region, resident_bytes);
}

static struct heap_region *recent_at(size_t index) {
  return &client.recent_regions[index % COUNT_OF(client.recent_regions)];
}

static void send_mapped(struct heap_region region) {
  if (region.start >= region.end) return;
  if (client.region_count && recent_at(client.region_count - 1)->end)
    measure(*recent_at(client.region_count - 1));
  *recent_at(client.region_count++) = region;
  send_region(HEAP_REGION_MAPPED, region, 0);
  client_send_stack(0, 0);
}

// Returns whether the region lay in one of the recent ones.
static bool forget(struct heap_region region) {
  bool is_recent = false;
  for (size_t i = 0; i < MIN(client.region_count, COUNT_OF(client.recent_regions)); i++) {
    struct heap_region *recent = recent_at(i);
    is_recent |= recent->start <= region.start && region.end <= recent->end;
    if (region.start <= recent->start && recent->end <= region.end)
      *recent = (struct heap_region){0};
  }
  return is_recent;
}

static void send_unmapped(struct heap_region region, bool is_still_there) {
  if (!client.region_count || region.start >= region.end) return;
  if (forget(region) && is_still_there) measure(region);
  send_region(HEAP_REGION_UNMAPPED, region, 0);
}

// What the next allocator maps is counted as its blocks.
static bool lock_for(const void *caller) {
  return !malloc_is_next_at(caller) && client_lock(client_generation());
}

// A stack keeps our outermost frame, which must be that of the exported function alone.
#define OWN_FRAME __attribute__((noinline))

OWN_FRAME static void note_mapping(void *start, size_t bytes, int flags, const void *caller) {
  KEEP_ERRNO;
  if (start == MAP_FAILED || !(flags & (MAP_ANONYMOUS | MAP_FIXED)) || !lock_for(caller)) return;
  if (flags & MAP_ANONYMOUS) {
    send_mapped(region_of(start, bytes));
  } else {
    send_unmapped(region_of(start, bytes), false);
  }
  client_unlock();
}

EXPORTED void *mmap(void *place, size_t bytes, int rights, int flags, int fd, off_t offset) {
  void *start = NEXT(mmap)(place, bytes, rights, flags, fd, offset);
  note_mapping(start, bytes, flags, __builtin_return_address(0));
  return start;
}

EXPORTED void *mmap64(void *place, size_t bytes, int rights, int flags, int fd, off_t offset) {
  void *start = NEXT(mmap64)(place, bytes, rights, flags, fd, offset);
  note_mapping(start, bytes, flags, __builtin_return_address(0));
  return start;
}

// The record comes first, since another thread may get the address at once.
static void note_unmapping(void *start, size_t bytes, const void *caller) {
  KEEP_ERRNO;
  if ((uintptr_t)start % getpagesize() || !client.region_count || !lock_for(caller)) return;
  send_unmapped(region_of(start, bytes), true);
  client_unlock();
}

EXPORTED int munmap(void *start, size_t bytes) {
  note_unmapping(start, bytes, __builtin_return_address(0));
  return NEXT(munmap)(start, bytes);
}

// What is kept stays with the stack that mapped it, and what is added counts for the caller.
OWN_FRAME static void note_move(void *old, size_t old_bytes, char *moved, size_t bytes) {
  KEEP_ERRNO;
  struct heap_region before = region_of(old, old_bytes),
                     kept = region_of(old, MIN(old_bytes, bytes));
  send_unmapped((struct heap_region){kept.end, before.end}, false);
  if (moved != old) forget(kept);
  if (moved != old) send_region(HEAP_REGION_MOVED, kept, (uintptr_t)moved);
  send_mapped((struct heap_region){region_of(moved, MIN(old_bytes, bytes)).end,
                                   region_of(moved, bytes).end});
}

// glibc's realloc does not come through here.
EXPORTED void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
  va_list list;
  va_start(list, flags);
  bool is_counted = old_bytes && lock_for(__builtin_return_address(0));
  void *moved = NEXT(mremap)(old, old_bytes, bytes, flags, va_arg(list, void *));
  va_end(list);
  if (moved != old) client.are_mappings_sent = false;  // Code may now lie where a file's did.
  if (is_counted && moved != MAP_FAILED) note_move(old, old_bytes, moved, bytes);
  if (is_counted) client_unlock();
  return moved;
}

OWN_FRAME static void note_break(char *old, const void *caller) {
  KEEP_ERRNO;
  char *now = NEXT(sbrk)(0);
  if (now == old || !lock_for(caller)) return;
  if (now > old) send_mapped(region_of(old, now - old));
  if (now < old) send_unmapped(region_of(now, old - now), false);
  client_unlock();
}

EXPORTED void *sbrk(intptr_t bytes) {
  void *old = NEXT(sbrk)(bytes);
  if (bytes && (intptr_t)old != -1) note_break(old, __builtin_return_address(0));
  return old;
}

EXPORTED int brk(void *end) {
  void *old = NEXT(sbrk)(0);
  int failure = NEXT(brk)(end);
  if (!failure) note_break(old, __builtin_return_address(0));
  return failure;
}

// The daemon cannot measure a process that has gone. This takes no lock, since a signal handler may
// call _exit.
__attribute__((destructor)) static void await_last_measure(void) {
  struct heap_control *control = client.control;
  if (!client.region_count || !client_generation() || !control->waits_for_room) return;
  uint32_t request = ++control->wants_measure;
  control->wakeups++;
  heap_futex_wake(&control->wakeups);
  for (int ms = 0; ms < MAX_EXIT_WAIT_MS && control->generation && heap_control_has_daemon(control);
       ms += EXIT_SLICE_MS) {
    uint32_t measured = control->measured;
    if ((int32_t)(measured - request) >= 0) return;
    heap_futex_wait(&control->measured, measured, EXIT_SLICE_MS * 1000);
  }
}

EXPORTED void _exit(int status) {
  await_last_measure();
  NEXT(_exit)(status);
  __builtin_unreachable();
}
