// Copies its code to other memory at the same address, as programs do to run on huge pages.
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

enum way { ANONYMOUS, MEMORY_FILE, WITH_DATA, LIBRARIES };

static void move(uintptr_t start, size_t size, int rights, enum way way) {
  void *place = (void *)start;  // NOLINT(performance-no-int-to-ptr)
  if (way == MEMORY_FILE) {
    int fd = memfd_create("text", 0);
    if (write(fd, place, size) < 0 ||
        mmap(place, size, rights, MAP_PRIVATE | MAP_FIXED, fd, 0) != place)
      exit(1);
    return;
  }
  void *copy =
      mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // The kernel reports no mremap to a profiler, but it does report the mprotect.
  if (mremap(memcpy(copy, place, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) !=
          place ||
      mprotect(place, size, rights)) {
    exit(1);
  }
}

static int move_segments(struct dl_phdr_info *file, size_t size, void *argument) {
  enum way way = *(enum way *)argument;
  uintptr_t page = getpagesize();
  (void)size;
  for (int i = 0; i < file->dlpi_phnum && !strstr(file->dlpi_name, "vdso"); i++) {
    const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X || way == WITH_DATA)) continue;
    uintptr_t start = file->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
    move(start & -page, ((end + page - 1) & -page) - (start & -page),
         PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : PROT_WRITE), way);
  }
  return way != LIBRARIES;
}

// For a build as a library that is preloaded.
void move_libraries(void) { dl_iterate_phdr(move_segments, &(enum way){LIBRARIES}); }

// The instruction that is patched never runs.
extern char patched_place[];
FRAME static void patched(void) {
  chain();
  if (sink == 1) __asm__ volatile("patched_place: nop");
  STAY();
}

static inline __attribute__((always_inline)) void move_all(enum way way) {
  dl_iterate_phdr(move_segments, &way);
  if (way == ANONYMOUS && operands[0]) {
    char *page = patched_place - (uintptr_t)patched_place % getpagesize();
    mprotect(page, getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC);
    *(volatile char *)patched_place ^= 1;
  }
  puts("ready");
  fflush(stdout);
  patched();
}

CALLER(anonymous, move_all(ANONYMOUS))
CALLER(memory_file, move_all(MEMORY_FILE))
CALLER(with_data, move_all(WITH_DATA))
CALLER(libraries, move_all(LIBRARIES))

// It has pages of its own, and never runs.
FRAME __attribute__((aligned(4096), section("replaced"))) static void never_runs(void) {
  __asm__ volatile(".skip 4096");
}

// Puts other code in that function's place, by mremap alone. It is for x86-64.
static inline __attribute__((always_inline)) void replace(int file) {
  // It makes a frame, and counts its argument down.
  static const char code[4096] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
  void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  memcpy(page, code, sizeof code);
  page = mremap(page, sizeof code, sizeof code, MREMAP_MAYMOVE | MREMAP_FIXED, never_runs);
  while (thread_time_us() < budget_us) ((void (*)(long))page)(1000000);
}

CALLER(other_code, replace(-1))
CALLER(other_file, replace(open("/bin/sh", O_RDONLY)))
CALLER(late_file, (spin(), budget_us *= 2, replace(open("/bin/sh", O_RDONLY))))

// The same for code that allocates: it makes a frame, and calls its second argument.
FRAME static void other_allocator(void) {
  static const char code[4096] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
  sink = (uintptr_t)malloc(1);
  void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  page = mremap(memcpy(page, code, sizeof code), sizeof code, sizeof code,
                MREMAP_MAYMOVE | MREMAP_FIXED, never_runs);
  sink = (uintptr_t)((void *(*)(size_t, void *(*)(size_t)))page)(1000, malloc);
}

// Several processes do so at once.
FRAME static void in_children(void) {
  for (int i = 0; i < 4; i++) {
    if (fork()) continue;
    other_code();
    exit(0);
  }
  while (wait(NULL) > 0) continue;
}

MAIN(MODE(anonymous), MODE(memory_file), MODE(with_data), MODE(libraries), MODE(other_code),
     MODE(other_file), MODE(late_file), MODE(in_children), MODE(other_allocator))
