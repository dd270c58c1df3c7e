#include "src/launch/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "src/base/buffer.h"
#include "src/base/one_file.h"
#include "src/launch/survivor.h"
#include "src/profiling/elf/elf_file.h"
#include "src/profiling/memory/advice.h"
#include "src/profiling/memory/carried_library.h"
#include "src/profiling/memory/filter_trial.h"
#include "src/profiling/memory/program_check.h"
#include "src/profiling/memory/seccomp_filter.h"
#include "src/profiling/runtimes/runtimes.h"

// The daemon is this process, so a wait for it always ends, and only the profile would be hurt by
// cutting one short.
#define WAIT_MS "10000"

static bool is_function_of(const struct own_allocator *allocator, const char *function) {
  size_t length = strlen(function), start = length - MIN(length, strlen(allocator->symbol));
  return !strcmp(function + start, allocator->symbol) && (!start || function[start - 1] == '_');
}

static const struct own_allocator *allocator_with(const char *function) {
  static const struct own_allocator allocators[] = {
      {"jemalloc", HEAP_OWN_ALLOCATOR_REMEDY, .symbol = "arena_malloc_hard"},
      {"mimalloc", HEAP_OWN_ALLOCATOR_REMEDY, .symbol = "_mi_malloc_generic"},
      {"tcmalloc", HEAP_OWN_ALLOCATOR_REMEDY, .symbol = "tc_malloc"},
      {"rpmalloc", HEAP_OWN_ALLOCATOR_REMEDY, .symbol = "rpmalloc_initialize"},
  };
  for (size_t i = 0; i < COUNT_OF(allocators); i++)
    if (is_function_of(&allocators[i], function)) return &allocators[i];
  return NULL;
}

// Rust's and Redis's allocators are not named malloc, and only the full symbol table shows them.
// Null if the program exports malloc, which the library notices by itself.
static const struct own_allocator *find_own_allocator(const struct elf_file *file) {
  const struct own_allocator *found = NULL;
  GElf_Shdr header;
  GElf_Sym symbol;
  RUNTIMES_EACH (runtime)
    if (runtime->allocator.section &&
        elf_file_find_section(file, runtime->allocator.section, &header))
      return &runtime->allocator;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, &header) ||
        (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
      continue;
    Elf_Data *symbols = elf_getdata(section, NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
      const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "";
      if (symbol.st_shndx == SHN_UNDEF) continue;
      if (header.sh_type == SHT_DYNSYM && !strcmp(name, "malloc")) return NULL;
      found = found ?: allocator_with(name);
    }
  }
  return found;
}

void preload_look_at_process(struct preload *preload, pid_t pid) {
  AUTO_ELF_FILE struct elf_file file;
  if (elf_file_open(&file, proc_file_open(&(struct proc){0}, pid, "exe", O_RDONLY)))
    preload->own_allocator = find_own_allocator(&file);
}

bool preload_add_allocator_to(const struct preload *preload, struct error *error) {
  struct error start = *error;
  const struct own_allocator *allocator = preload->own_allocator;
  return allocator &&
         error_set(error, "%.350s. It also has its own allocator, %s; for single blocks, %s",
                   start.message, allocator->name, allocator->remedy);
}

static const char *find_obstacle(const struct elf_file *file, bool is_static) {
  struct stat status;
  if (fstat(file->fd, &status)) return NULL;
  if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
      (getuid() && fgetxattr(file->fd, "security.capability", NULL, 0) > 0)) {
    return HEAP_IS_SETUID;
  }
  // The loader itself has no interpreter either, but it has a name as a library.
  return is_static && !elf_file_dynamic(file, DT_SONAME) ? HEAP_IS_STATIC : NULL;
}

PRINTF_LIKE(2) static bool add(struct preload *preload, const char *format, ...) {
  char **slot = preload->variables;
  while (*slot) slot++;
  if (CALL_WITH_FORMAT(vasprintf, slot) < 0) *slot = NULL;
  return *slot;
}

static bool prepend(struct preload *preload, const char *name, const char *value) {
  const char *old = getenv(name) ?: "";
  return add(preload, "%s=%s%s%s", name, value, *old ? ":" : "", old);
}

// A program that starts others without libc passes LD_PRELOAD on to 32-bit ones, whose loader would
// complain of our library. These paths lead them to an empty one.
static bool add_library(struct preload *preload, char *library) {
  AUTO_BUFFER struct buffer path = {0};
  const char *folder = dirname(library);
  // LD_PRELOAD is split at spaces, and the search path is not. There the loader passes over a
  // library that is not of the program's kind.
  if (strchr(folder, ' '))
    return prepend(preload, "LD_PRELOAD", HEAP_LIBRARY_NAME) &&
           prepend(preload, "LD_LIBRARY_PATH",
                   buffer_format(&path, "%s:%s/by-cpu/32-bit", folder, folder)) &&
           !path.failed;
  bool has_platforms = !access(buffer_format(&path, "%s/by-cpu/" HEAP_LIBRARY_NAME, folder), R_OK);
  return prepend(preload, "LD_PRELOAD",
                 buffer_format(&path, "%s/%s" HEAP_LIBRARY_NAME, folder,
                               has_platforms ? "by-cpu/" HEAP_PLATFORM_FOLDER : "")) &&
         !path.failed;
}

static bool add_installed_library(struct preload *preload, struct error *error) {
  AUTO_FREE char *library = heap_advice_find_library();
  if (!library)
    return error_set(error, HEAP_LIBRARY_NAME
                     " is neither beside tperf nor in ../lib/tperf; build or install tperf again");
  if (strpbrk(library, ":;$"))
    return error_set(error,
                     "the loader cannot take the path %.300s; move tperf to one without : ; or $",
                     library);
  return add_library(preload, library) || error_out_of_memory(error);
}

// The path leads to a process that outlasts us for a moment. So a program that was given the path
// just before our end can still load it.
static bool add_carried_library(struct preload *preload, struct error *error) {
  enum { LINGER_SECONDS = 5 };
  int library = carried_library_open();
  preload->keeper = library < 0 ? -1 : survivor_fork("library-keeper", library);
  if (!preload->keeper) {
    carried_library_withdraw();
    sleep(LINGER_SECONDS);
    _exit(0);
  }
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", preload->keeper, library);
  if (preload->keeper < 0 || access(path, R_OK))
    return error_set(error,
                     "cannot offer the heap profiler's library through /proc: %s; check ulimit -u, "
                     "and that /proc is of this pid namespace",
                     strerror(errno));
  return prepend(preload, "LD_PRELOAD", path) || error_out_of_memory(error);
}

bool preload_init(struct preload *preload, const char *program, struct error *error) {
  AUTO_ELF_FILE struct elf_file file;
  int fd = program_check_open(AT_FDCWD, program, true);
  bool is_static = false;
  enum heap_obstacle unfit = program_check_find_obstacle(fd, &is_static);
  bool is_elf = elf_file_open(&file, fd);
  if (unfit)
    return error_set(error, "cannot profile the heap of %.300s: %s", program,
                     heap_advice_on_obstacle(unfit));
  if (is_static && !is_elf && is_one_file())
    return error_set(error, "%.300s has a static interpreter: %s", program,
                     heap_advice_on_obstacle(HEAP_STARTS_WITHOUT_LIBC));
  const char *obstacle = is_elf ? find_obstacle(&file, is_static) : NULL;
  if (is_elf) preload->own_allocator = find_own_allocator(&file);
  if (obstacle)
    return error_set(error, "%.200s %s", program, obstacle) ||
           preload_add_allocator_to(preload, error);
  snprintf(preload->socket_name, sizeof preload->socket_name, "@tperf-heap-%08x%08x", arc4random(),
           arc4random());
  int filters = seccomp_filter_count();
  if (filters > 0 && !filter_trial_run(error)) return false;
  if (!(is_one_file() ? add_carried_library : add_installed_library)(preload, error)) return false;
  return (add(preload, HEAP_SOCKET_VARIABLE "=%s", preload->socket_name) &&
          add(preload, HEAP_WAIT_VARIABLE "=" WAIT_MS) &&
          add(preload, HEAP_FILTERS_VARIABLE "=%d", MAX(filters, 0))) ||
         error_out_of_memory(error);
}

void preload_deinit(struct preload *preload, bool has_descendants) {
  if (!has_descendants) survivor_cancel(preload->keeper);
  for (char **variable = preload->variables; *variable; variable++) free(*variable);
}
