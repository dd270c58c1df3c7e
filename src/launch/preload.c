#include "src/launch/preload.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "src/base/buffer.h"
#include "src/base/text.h"
#include "src/profiling/elf/elf_file.h"
#include "src/profiling/memory/advice.h"
#include "src/profiling/memory/program_check.h"
#include "src/profiling/memory/unseen_memory.h"

// The daemon is this process, so a wait for it always ends, and only the profile would be hurt by
// cutting one short.
#define WAIT_MS "10000"

static const struct known_allocator *allocator_with(const char *function) {
  static const struct known_allocator allocators[] = {
      {"arena_malloc_hard", "jemalloc", HEAP_OWN_ALLOCATOR_REMEDY},
      {"_mi_malloc_generic", "mimalloc", HEAP_OWN_ALLOCATOR_REMEDY},
      {"tc_malloc", "tcmalloc", HEAP_OWN_ALLOCATOR_REMEDY},
      {"rpmalloc_initialize", "rpmalloc", HEAP_OWN_ALLOCATOR_REMEDY},
      {"runtime.mallocgc", "Go's", "use its runtime/pprof package for those"},
  };
  size_t length = strlen(function);
  for (size_t i = 0; i < COUNT_OF(allocators); i++) {
    size_t start = length - MIN(length, strlen(allocators[i].symbol));
    if (!strcmp(function + start, allocators[i].symbol) && (!start || function[start - 1] == '_'))
      return &allocators[i];
  }
  return NULL;
}

struct symbol_findings {
  const struct known_allocator *allocator;
  bool exports_malloc;
};

// Rust's and Redis's allocators are not named malloc, and only the full symbol table shows them.
static struct symbol_findings read_symbols(const struct elf_file *file) {
  struct symbol_findings found = {0};
  GElf_Shdr header;
  GElf_Sym symbol;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, &header) ||
        (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
      continue;
    Elf_Data *symbols = elf_getdata(section, NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
      const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "";
      if (symbol.st_shndx == SHN_UNDEF) continue;
      found.exports_malloc |= header.sh_type == SHT_DYNSYM && !strcmp(name, "malloc");
      found.allocator = found.allocator ?: allocator_with(name);
    }
  }
  return found;
}

static const char *find_obstacle(const struct elf_file *file) {
  struct stat status;
  GElf_Phdr interpreter;
  if (fstat(file->fd, &status)) return NULL;
  if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
      (getuid() && fgetxattr(file->fd, "security.capability", NULL, 0) > 0)) {
    return HEAP_IS_SETUID;
  }
  // The loader itself has no interpreter either, but it has a name as a library.
  return elf_file_find_segment(file, PT_INTERP, &interpreter) || elf_file_dynamic(file, DT_SONAME)
             ? NULL
             : HEAP_IS_STATIC;
}

static bool add(struct preload *preload, const char *name, const char *value, bool keeps_old) {
  const char *old = keeps_old ? getenv(name) : NULL;
  char **slot = preload->variables;
  while (*slot) slot++;
  if (asprintf(slot, "%s=%s%s%s", name, value, old && *old ? ":" : "", old ?: "") < 0) *slot = NULL;
  return *slot;
}

// Go and static programs pass LD_PRELOAD on to 32-bit ones, whose loader would complain of our
// library. This path leads them to an empty one. It also holds if a shell expands it to nothing.
static const char *path_by_platform(const char *library, struct buffer *path) {
  int folder_bytes = (int)(text_last_path_part(library) - library);
  const char *platform = (const char *)getauxval(AT_PLATFORM);  // NOLINT(*-int-to-ptr)
  if (!platform ||
      access(buffer_format(path, "%.*s%s/" HEAP_LIBRARY_NAME, folder_bytes, library, platform),
             R_OK))
    return library;
  const char *text =
      buffer_format(path, "%.*s" HEAP_PLATFORM_FOLDER HEAP_LIBRARY_NAME, folder_bytes, library);
  return path->failed ? library : text;
}

// The same for a bare name. The loader passes over a library that is not of the program's kind.
static const char *search_path(char *library, struct buffer *path) {
  const char *folder = dirname(library);
  const char *text = buffer_format(path, "%s:%s/i686", folder, folder);
  return path->failed ? folder : text;
}

bool preload_init(struct preload *preload, const char *program, struct error *error) {
  AUTO_ELF_FILE struct elf_file file;
  int fd = program_check_open(AT_FDCWD, program, true);
  enum heap_obstacle unfit = program_check_find_obstacle(fd);
  bool is_elf = elf_file_open(&file, fd);
  if (unfit)
    return error_set(error, "cannot profile the heap of %.300s: %s", program,
                     heap_advice_on_obstacle(unfit));
  const char *obstacle = is_elf ? find_obstacle(&file) : NULL;
  if (obstacle) return error_set(error, "%.300s %s", program, obstacle);
  struct symbol_findings found = is_elf ? read_symbols(&file) : (struct symbol_findings){0};
  if (!found.exports_malloc) preload->own_allocator = found.allocator;
  AUTO_FREE char *library = heap_advice_find_library();
  if (!library)
    return error_set(error, HEAP_LIBRARY_NAME
                     " is neither beside tperf nor in ../lib/tperf; build or install tperf again");
  if (strpbrk(library, ":;$"))
    return error_set(error,
                     "the loader cannot take the path %.300s; move tperf to one without : ; or $",
                     library);
  snprintf(preload->socket_name, sizeof preload->socket_name, "@tperf-heap-%08x%08x", arc4random(),
           arc4random());
  // LD_PRELOAD is split at spaces, and the search path is not.
  AUTO_BUFFER struct buffer path = {0};
  bool has_space = strchr(library, ' ');
  return (add(preload, HEAP_SOCKET_VARIABLE, preload->socket_name, false) &&
          add(preload, HEAP_WAIT_VARIABLE, WAIT_MS, false) &&
          add(preload, "LD_PRELOAD",
              has_space ? HEAP_LIBRARY_NAME : path_by_platform(library, &path), true) &&
          (!has_space || add(preload, "LD_LIBRARY_PATH", search_path(library, &path), true))) ||
         error_out_of_memory(error);
}

void preload_deinit(struct preload *preload) {
  for (char **variable = preload->variables; *variable; variable++) free(*variable);
}
