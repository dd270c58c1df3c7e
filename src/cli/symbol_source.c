#include "src/cli/symbol_source.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <errno.h>

#include "src/base/log.h"
#include "src/profiling/helper/debug_files.h"
#include "src/profiling/helper/elf_symbols.h"
#include "src/profiling/helper/file_finder.h"

static bool open_if_matching(struct elf_file *file, int fd, const struct build_id *build_id) {
  if (elf_file_open(file, fd) && memcmp(&file->build_id, build_id, sizeof *build_id) != 0)
    elf_file_close(file);
  return file->elf;
}

#define FIND(library, function) ((__typeof__(function) *)dlsym(library, #function))

// The library is loaded on demand: with libcurl behind it, it would add a third to the start of
// every other subcommand.
static void fetch(struct elf_file *file, const struct build_id *build_id, const char *path) {
  if (!*(getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "")) return;
  void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
  debuginfod_client *client = library ? FIND(library, debuginfod_begin)() : NULL;
  if (!client) {
    log_line("cannot fetch debug files without " DEBUGINFOD_SONAME "; install libdebuginfod1");
    unsetenv(DEBUGINFOD_URLS_ENV_VAR);
    return;
  }
  int fd =
      FIND(library, debuginfod_find_debuginfo)(client, build_id->bytes, (int)build_id->size, NULL);
  if (fd < 0 && fd != -ENOENT)
    log_line("cannot fetch the debug file of %s: %s; check " DEBUGINFOD_URLS_ENV_VAR, path,
             strerror(-fd));
  open_if_matching(file, MAX(fd, -1), build_id);
  FIND(library, debuginfod_end)(client);
  dlclose(library);
}

static void open_dwarf(struct symbol_source *source, const struct elf_file *file,
                       const struct debug_search *search) {
  source->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
  if (!source->dwarf) {
    log_line("no inline frames from %s: %s", search->path, dwarf_errmsg(-1));
    return;
  }
  const char *name;
  const void *bytes;
  ssize_t size = dwelf_dwarf_gnu_debugaltlink(source->dwarf, &name, &bytes);
  if (size > 0 && size <= MAX_BUILD_ID_BYTES &&
      !debug_files_open_shared(search, file, &source->shared)) {
    struct build_id build_id = {.size = size};
    memcpy(build_id.bytes, bytes, size);
    fetch(&source->shared, &build_id, name);
  }
  if (source->shared.elf)
    source->shared_dwarf = dwarf_begin_elf(source->shared.elf, DWARF_C_READ, NULL);
  if (source->shared_dwarf) dwarf_setalt(source->dwarf, source->shared_dwarf);
  if (!size || source->shared_dwarf) {
    line_reader_init(&source->lines, source->dwarf);
  } else {
    log_line("no inline frames from %s: the file that dwz split from its DWARF is missing",
             search->path);
  }
}

void symbol_source_open(struct symbol_source *source, const char *path,
                        const struct build_id *build_id, const char *folders) {
  *source = (struct symbol_source){0};
  if (!build_id->size) return;
  struct debug_search search = {-1, path, folders, NULL};
  open_if_matching(&source->binary, file_finder_open(-1, path), build_id);
  source->binary.build_id = *build_id;  // It leads to the debug file without the binary too.
  if (!elf_file_has_dwarf(&source->binary) &&
      !debug_files_open_separate(&search, &source->binary, &source->debug)) {
    fetch(&source->debug, build_id, path);
  }
  elf_symbols_collect(&source->binary, &source->symbols);
  elf_symbols_collect(&source->debug, &source->symbols);
  symbol_collector_finish(&source->symbols, NULL, 0);
  const struct elf_file *file = source->debug.elf ? &source->debug : &source->binary;
  if (elf_file_has_dwarf(file)) open_dwarf(source, file, &search);
}

void symbol_source_close(struct symbol_source *source) {
  line_reader_deinit(&source->lines);
  dwarf_end(source->dwarf);
  dwarf_end(source->shared_dwarf);
  symbol_collector_deinit(&source->symbols);
  elf_file_close(&source->shared);
  elf_file_close(&source->debug);
  elf_file_close(&source->binary);
}

size_t symbol_source_find(struct symbol_source *source, uint64_t address, const char *name,
                          struct source_line lines[MAX_INLINE_DEPTH]) {
  const struct symbol_collector *table = &source->symbols;
  const struct symbol *symbol =
      *name ? NULL : ranges_find(table->symbols.items, table->symbols.count, address);
  size_t count = line_reader_find(&source->lines, address, lines);
  if (symbol) name = (const char *)table->names.data + symbol->name;
  if (symbol && !count) lines[count++] = (struct source_line){name, "", "", 0};
  if (count && *name) lines[count - 1].function = name;
  return count;
}
