#include "src/launch/runtime_switches.h"

#include <elf.h>
#include <fcntl.h>
#include <libelf.h>

#include "src/base/file.h"
#include "src/profiling/runtimes/runtimes.h"

enum {
  MAX_SEARCHED_PAGES = 1024,
  MAX_DYNAMIC_ENTRIES = 256,
  MAX_CHAIN = 256,
  MAX_NAME_BYTES = 128
};

// A library as the loader sees it, so that no file of the process's choice is opened.
struct library {
  struct loaded_library base;
  struct remote_memory memory;
  pid_t tid;
  uint64_t bias, symbols, names, hash_table;
};

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  AUTO_BUFFER struct buffer bytes = {0};
  proc_file_read_memory(&(struct proc){0}, &bytes, REMOTE_PAGE_BYTES,
                        CONTAINER_OF(memory, struct library, memory)->tid, address);
  return bytes.size == REMOTE_PAGE_BYTES && memcpy(page, bytes.data, bytes.size);
}

// A linker may put a segment further from the header than it is in the file.
static uint64_t find_header(struct remote_memory *memory, const struct mapping *code,
                            Elf64_Ehdr *header) {
  for (uint64_t i = 0; i < MAX_SEARCHED_PAGES; i++) {
    uint64_t address = code->start - code->offset - i * REMOTE_PAGE_BYTES;
    remote_memory_read(memory, address, header, sizeof *header);
    if (!memcmp(header->e_ident, ELFMAG, SELFMAG))
      return header->e_ident[EI_CLASS] == ELFCLASS64 ? address : 0;
  }
  return 0;
}

// glibc adds the bias to the addresses in this table, and musl does not.
static void read_dynamic(struct library *library, uint64_t address) {
  Elf64_Dyn entry;
  for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
    remote_memory_read(&library->memory, address + i * sizeof entry, &entry, sizeof entry);
    uint64_t value = entry.d_un.d_ptr + (entry.d_un.d_ptr < library->bias ? library->bias : 0);
    if (entry.d_tag == DT_NULL) return;
    if (entry.d_tag == DT_SYMTAB) library->symbols = value;
    if (entry.d_tag == DT_STRTAB) library->names = value;
    if (entry.d_tag == DT_GNU_HASH) library->hash_table = value;
  }
}

static bool read_tables(struct library *library, const struct mapping *code) {
  Elf64_Ehdr header;
  Elf64_Phdr segment;
  library->bias = find_header(&library->memory, code, &header);
  for (size_t i = 0; library->bias && i < header.e_phnum; i++) {
    if (!remote_memory_read(&library->memory, library->bias + header.e_phoff + i * sizeof segment,
                            &segment, sizeof segment))
      break;
    if (segment.p_type != PT_DYNAMIC) continue;
    read_dynamic(library, library->bias + segment.p_vaddr);
    break;
  }
  return library->hash_table;
}

static uint64_t find_variable(const struct loaded_library *base, const char *name) {
  const struct library *library = (const struct library *)base;
  struct remote_memory *memory = base->memory;
  struct {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
  } table;
  remote_memory_read(memory, library->hash_table, &table, sizeof table);
  if (!table.bucket_count) return 0;
  uint64_t buckets = library->hash_table + sizeof table + 8 * (uint64_t)table.filter_words;
  uint64_t chains = buckets + 4 * ((uint64_t)table.bucket_count - table.first_symbol);
  uint64_t first =
      remote_memory_number(memory, buckets + 4 * (elf_gnu_hash(name) % table.bucket_count), 4);
  for (uint64_t index = first; first && index < first + MAX_CHAIN; index++) {
    Elf64_Sym symbol;
    char text[MAX_NAME_BYTES];
    remote_memory_read(memory, library->symbols + index * sizeof symbol, &symbol, sizeof symbol);
    remote_memory_string(memory, library->names + symbol.st_name, text, sizeof text);
    if (!strcmp(text, name)) return library->bias + symbol.st_value;
    if (remote_memory_number(memory, chains + 4 * index, 4) & 1) break;
  }
  return 0;
}

// False if it is too early. The memory is opened before the search, so that the byte goes nowhere
// if the process has meanwhile ended or run another program.
static bool turn_on(const struct runtime *runtime, const struct process *process,
                    const struct mapping *code) {
  struct library library = {
      {&library.memory, find_variable}, {.fetch = fetch}, .tid = process_live_tid(process)};
  AUTO_CLOSE int memory = proc_file_open(&(struct proc){0}, library.tid, "mem", O_WRONLY);
  uint64_t address = 0;
  bool is_settled =
      memory < 0 || !read_tables(&library, code) || runtime->find_switch(&library.base, &address);
  remote_memory_forget(&library.memory);
  if (address) proc_file_write_byte(&(struct proc){0}, library.tid, memory, address, 1);
  return is_settled;
}

void runtime_switches_note(struct runtime_switches *switches, const struct process *process) {
  const struct address_space *space = process->space;
  for (const struct mapping *code = space->mappings; code < space->mappings + space->count;
       code++) {
    if (!code->file) continue;
    if (hash_map_get(&switches->settled, code->file->serial)) return;
    const struct runtime *runtime = runtimes[runtimes_guess_from_path(code->file->path)];
    if (!runtime->find_switch) continue;
    if (turn_on(runtime, process, code))
      hash_map_put(&switches->settled, code->file->serial, switches);
    return;
  }
}

void runtime_switches_deinit(struct runtime_switches *switches) {
  hash_map_deinit(&switches->settled);
}
