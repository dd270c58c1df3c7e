#include "src/profiling/elf/cached_sections.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "src/base/vector.h"
#include "src/profiling/cache/cache_folder.h"
#include "src/profiling/elf/compressed_sections.h"

enum { MAX_MAPPED_BLOCKS = 1024 };  // 64 MiB. Then all are given back, and mapped again if needed.

struct cached_section {
  Elf_Scn *section;
  struct compressed_section source;
  struct cache_entry *entry;  // Null for a file's own bytes.
  uint64_t first_block;       // The one before it holds a resume point.
  uint8_t *bytes;             // Null until it is mapped.
  bool is_in_memory;          // Whether `bytes` no longer come from the entry.
};

struct cached_sections {
  struct cache_entry entry;
  VECTOR(struct cached_section) sections;
  struct cached_sections *next;
};

// A signal handler has no other way to these.
static struct cached_sections *attached;
static size_t mapped_blocks;
static sigjmp_buf *on_unreadable_block;

static uint64_t blocks_of(uint64_t bytes) { return howmany(bytes, CACHE_BLOCK_BYTES); }

struct cached_sections *cached_sections_open(const struct elf_file *file,
                                             const struct cache_user *user) {
  struct cached_sections *all = file->elf ? calloc(1, sizeof *all) : NULL;
  if (!all) return NULL;
  uint64_t blocks = 0;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    struct cached_section one = {section, .entry = &all->entry, .first_block = blocks + 1};
    if (!compressed_section_describe(file->fd, file->elf, section, &one.source) ||
        !one.source.size ||
        one.first_block + one.source.size / CACHE_BLOCK_BYTES >= CACHE_MAX_BLOCKS) {
      continue;
    }
    blocks = one.first_block + blocks_of(one.source.size);
    (void)VECTOR_PUSH(&all->sections, one);
  }
  if (blocks && cache_entry_open(&all->entry, user, CACHE_SECTIONS, file->fd, -1) &&
      cache_entry_hold_blocks(&all->entry, blocks)) {
    return all;
  }
  cache_entry_close(&all->entry);
  VECTOR_FREE(&all->sections);
  free(all);
  return NULL;
}

static size_t block_bytes(const struct cached_section *section, uint64_t block) {
  return MIN(section->source.size - block * CACHE_BLOCK_BYTES, CACHE_BLOCK_BYTES);
}

struct filling {
  const struct cached_section *section;
  struct resume_point point;
  uint64_t saved_offset;  // Of the point in the entry.
};

static bool write_piece(void *context, uint64_t offset, const uint8_t *bytes, size_t size) {
  _Static_assert(INFLATED_PIECE_BYTES % CACHE_BLOCK_BYTES == 0, "");
  struct filling *filling = context;
  const struct cached_section *section = filling->section;
  if (filling->point.offset != filling->saved_offset) {
    filling->saved_offset = filling->point.offset;
    cache_entry_write_blocks(section->entry, section->first_block - 1,
                             (const uint8_t *)&filling->point, sizeof filling->point);
  }
  return cache_entry_write_blocks(section->entry, section->first_block + offset / CACHE_BLOCK_BYTES,
                                  bytes, size);
}

static bool fill(const struct cached_section *section, bool resumes) {
  struct filling filling = {.section = section};
  if (resumes && !cache_entry_read_block(section->entry, section->first_block - 1,
                                         (uint8_t *)&filling.point, sizeof filling.point)) {
    filling.point = (struct resume_point){0};
  }
  return compressed_section_stream(&section->source, &filling.point, write_piece, &filling);
}

static bool allow_block(const struct cached_section *section, uint64_t block) {
  mapped_blocks++;
  return !mprotect(section->bytes + block * CACHE_BLOCK_BYTES, block_bytes(section, block),
                   PROT_READ);
}

// A file that is cut short, or a disk that fails, raises SIGBUS.
static bool map_block(const struct cached_section *section, uint64_t block) {
  WAITING_FOR_CACHE;
  uint8_t *bytes = section->bytes + block * CACHE_BLOCK_BYTES;
  size_t size = block_bytes(section, block);
  sigjmp_buf way_out;
  volatile bool is_sound = false;
  if (!sigsetjmp(way_out, 0)) {
    on_unreadable_block = &way_out;
    is_sound = allow_block(section, block) &&
               cache_entry_is_block(section->entry, section->first_block + block, bytes, size);
  }
  on_unreadable_block = NULL;
  return is_sound;
}

static bool copy_piece(void *context, uint64_t offset, const uint8_t *bytes, size_t size) {
  memcpy(((struct cached_section *)context)->bytes + offset, bytes, size);
  return true;
}

static bool move_to_memory(struct cached_section *section) {
  section->is_in_memory = true;
  return mmap(section->bytes, section->source.size, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED &&
         compressed_section_stream(&section->source, &(struct resume_point){0}, copy_piece,
                                   section);
}

static bool is_mapped(const struct cached_section *section) {
  return section->bytes && !section->is_in_memory;
}

static void give_back_blocks(void) {
  mapped_blocks = 0;
  for (struct cached_sections *all = attached; all; all = all->next) {
    VECTOR_EACH (section, &all->sections) {
      if (!is_mapped(section)) continue;
      mprotect(section->bytes, section->source.size, PROT_NONE);
      madvise(section->bytes, section->source.size, MADV_DONTNEED);
    }
  }
}

static bool make_readable(const uint8_t *address) {
  for (struct cached_sections *all = attached; all; all = all->next) {
    VECTOR_EACH (section, &all->sections) {
      uint64_t offset = (uintptr_t)address - (uintptr_t)section->bytes;
      if (!is_mapped(section) || offset >= section->source.size) continue;
      if (mapped_blocks >= MAX_MAPPED_BLOCKS) give_back_blocks();
      uint64_t block = offset / CACHE_BLOCK_BYTES;
      if (!section->entry) return allow_block(section, block);
      return map_block(section, block) || (fill(section, false) && map_block(section, block)) ||
             move_to_memory(section);
    }
  }
  return false;
}

// The signal comes from a read of DWARF, so it is safe to do here what libdw could do there. Any
// other fault comes again, and ends the process.
static void on_fault(int number, siginfo_t *info, void *context UNUSED) {
  if (on_unreadable_block) siglongjmp(*on_unreadable_block, 1);
  static siginfo_t last;
  bool is_repeated = info->si_addr == last.si_addr && number == last.si_signo;
  last = *info;
  if (is_repeated || !make_readable(info->si_addr)) signal(number, SIG_DFL);
}

// The last block is written last, once all of the section is known to be sound.
static void attach(struct cached_section *section) {
  uint64_t size = section->source.size, last = section->first_block + blocks_of(size) - 1;
  void *bytes = mmap(NULL, size, PROT_NONE, MAP_SHARED, section->entry->fd,
                     (off_t)cache_entry_block_offset(section->first_block));
  if (bytes == MAP_FAILED) return;
  if ((cache_entry_has_block(section->entry, last) || fill(section, true)) &&
      compressed_section_replace(section->section, bytes, size)) {
    section->bytes = bytes;
  } else {
    munmap(bytes, size);
  }
}

static void handle_faults_in(struct cached_sections *sections) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
  sections->next = attached;
  attached = sections;
}

void cached_sections_attach(struct cached_sections *sections) {
  if (!sections) return;
  handle_faults_in(sections);
  VECTOR_EACH (section, &sections->sections) attach(section);
}

void cached_sections_page_file(const struct elf_file *file) {
  if (file->size <= (uint64_t)MAX_MAPPED_BLOCKS * CACHE_BLOCK_BYTES) return;
  struct cached_section whole = {0};
  size_t size;
  whole.bytes = (uint8_t *)elf_rawfile(file->elf, &size);
  whole.source.size = size;
  // libelf reads a file that it cannot map into the heap.
  if (!whole.bytes || (uintptr_t)whole.bytes % getpagesize()) return;
  struct cached_sections *all = calloc(1, sizeof *all);
  if (!all) return;
  (void)VECTOR_PUSH(&all->sections, whole);
  handle_faults_in(all);
  give_back_blocks();
}
