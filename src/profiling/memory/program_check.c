#include "src/profiling/memory/program_check.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "src/base/macros.h"

// The calls are made directly, since libc's may be a sanitizer's, or points of cancellation.

#if defined(__x86_64__)
#define OUR_MACHINE EM_X86_64
#else
#define OUR_MACHINE EM_AARCH64
#endif

// Real programs have a dozen segments, and some dozens of entries in the dynamic one.
enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 512, MAX_NESTED_SCRIPTS = 4, LINE_BYTES = 256 };

static int open_if_runnable(int folder, const char *path) {
  struct stat status;
  if (syscall(SYS_faccessat, folder, path, X_OK) ||
      syscall(SYS_newfstatat, folder, path, &status, 0) || !S_ISREG(status.st_mode))
    return -1;
  return (int)syscall(SYS_openat, folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int program_check_open(int folder, const char *name, bool searches_path) {
  if (!searches_path || strchr(name, '/')) return open_if_runnable(folder, name);
  size_t name_bytes = strlen(name) + 1;
  for (const char *start = getenv("PATH") ?: "/bin:/usr/bin", *end;; start = end + 1) {
    end = strchrnul(start, ':');
    size_t length = end - start;
    if (length + name_bytes < PATH_MAX) {
      char path[length + 1 + name_bytes];
      memcpy(path, start, length);
      path[length] = '/';
      memcpy(path + length + 1, name, name_bytes);
      int program = open_if_runnable(folder, length ? path : name);
      if (program >= 0) return program;
    }
    if (!*end) return -1;
  }
}

static bool read_at(int file, uint64_t offset, void *out, size_t bytes) {
  return syscall(SYS_pread64, file, out, bytes, offset) == (long)bytes;
}

// The text is cut if it is longer, and empty if it cannot be read.
static char *read_text(int file, uint64_t offset, char text[LINE_BYTES]) {
  long bytes = syscall(SYS_pread64, file, text, LINE_BYTES - 1, offset);
  text[MAX(bytes, 0)] = '\0';
  return text;
}

static bool is_sanitizer(const char *library) {
  static const char *const prefixes[] = {
      "libasan.so",       "libhwasan.so",       "libtsan.so",       "liblsan.so",
      "libclang_rt.asan", "libclang_rt.hwasan", "libclang_rt.tsan", "libclang_rt.memprof"};
  for (size_t i = 0; i < COUNT_OF(prefixes); i++)
    if (!strncmp(library, prefixes[i], strlen(prefixes[i]))) return true;
  return false;
}

// The first segment of a type, or with PT_LOAD the one that holds the address.
static bool find_segment(int file, const Elf64_Ehdr *header, uint32_t type, uint64_t address,
                         Elf64_Phdr *segment) {
  for (size_t i = 0; i < MIN(header->e_phnum, MAX_SEGMENTS); i++) {
    if (!read_at(file, header->e_phoff + i * sizeof *segment, segment, sizeof *segment)) break;
    if (segment->p_type == type &&
        (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
      return true;
  }
  return false;
}

// A sanitizer's library must be the first that a program needs, or nearly so.
static bool needs_sanitizer(int file, const Elf64_Ehdr *header) {
  enum { FIRST_LIBRARIES = 4, ENTRIES_PER_READ = 32 };
  Elf64_Phdr dynamic, strings;
  Elf64_Dyn entries[ENTRIES_PER_READ];
  uint64_t names[FIRST_LIBRARIES], table = 0;
  size_t name_count = 0;
  if (!find_segment(file, header, PT_DYNAMIC, 0, &dynamic)) return false;
  size_t count = MIN(dynamic.p_filesz / sizeof *entries, MAX_DYNAMIC_ENTRIES);
  for (size_t i = 0; i < count; i++) {
    const Elf64_Dyn *entry = &entries[i % ENTRIES_PER_READ];
    if (entry == entries && !read_at(file, dynamic.p_offset + i * sizeof *entry, entries,
                                     MIN(count - i, ENTRIES_PER_READ) * sizeof *entry))
      return false;
    if (entry->d_tag == DT_STRTAB) table = entry->d_un.d_ptr;
    if (entry->d_tag == DT_NEEDED && name_count < FIRST_LIBRARIES)
      names[name_count++] = entry->d_un.d_val;
  }
  if (!find_segment(file, header, PT_LOAD, table, &strings)) return false;
  char name[LINE_BYTES];
  while (name_count--) {
    if (is_sanitizer(
            read_text(file, strings.p_offset + table - strings.p_vaddr + names[name_count], name)))
      return true;
  }
  return false;
}

static enum heap_obstacle judge_elf(int file, bool *is_static) {
  Elf64_Ehdr header;
  Elf64_Phdr loader;
  char path[LINE_BYTES];
  if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return HEAP_NO_OBSTACLE;
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OUR_MACHINE)
    return HEAP_OTHER_MACHINE;
  *is_static = !find_segment(file, &header, PT_INTERP, 0, &loader);
  if (*is_static) return HEAP_NO_OBSTACLE;
  if (strstr(read_text(file, loader.p_offset, path), "ld-musl-")) return HEAP_OTHER_LIBC;
  return needs_sanitizer(file, &header) ? HEAP_HAS_SANITIZER : HEAP_NO_OBSTACLE;
}

// Returns -1 unless the file is a script.
static int open_interpreter(int file) {
  char line[LINE_BYTES];
  if (strncmp(read_text(file, 0, line), "#!", 2) != 0) return -1;
  char *path = line + 2 + strspn(line + 2, " \t");
  path[strcspn(path, " \t\n")] = '\0';
  return open_if_runnable(AT_FDCWD, path);
}

enum heap_obstacle program_check_find_obstacle(int program, bool *is_static) {
  int file = program;
  for (int depth = 0, next; depth < MAX_NESTED_SCRIPTS && (next = open_interpreter(file)) >= 0;
       depth++) {
    if (file != program) syscall(SYS_close, file);
    file = next;
  }
  enum heap_obstacle verdict = judge_elf(file, is_static);
  if (file != program) syscall(SYS_close, file);
  return verdict;
}
