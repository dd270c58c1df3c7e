// Runs the heap copier of the runtime that the process has.
#include "src/base/hash_map.h"
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/loaded_file.h"
#include "src/profiling/runtimes/heap_copier.h"

enum { PAGE_BYTES = 4096, TESTED_SLOTS = 64 };

#define BY_ID(name) [RUNTIME_ID(name)] = &name##_heap_copier,
static const struct heap_copier *const copiers[RUNTIME_ID_LIMIT] = {EACH_RUNTIME_COPIER(BY_ID)};

static struct runtime_layout own_layout;
// It came with the program, so what it has loaded stays readable. Much of a runtime's state is
// there.
static struct loaded_file own_file;
static uint64_t largest_symbol_bytes;  // Of those that were asked for. That file has it.

static bool is_in_own_file(uint64_t address, size_t bytes) {
  return bytes <= PAGE_BYTES && loaded_file_contains(&own_file, at(address)) &&
         loaded_file_contains(&own_file, at(address + bytes - 1));
}

// What the present copy has learned.
static struct {
  pid_t tid;                       // Zero until it is needed.
  uintptr_t tested[TESTED_SLOTS];  // Pages that are readable.
} learned;

bool heap_copier_may_read(uint64_t address, size_t bytes) {
  if (address < PAGE_BYTES || address > INT64_MAX) return false;
  for (uintptr_t page = address & -PAGE_BYTES; page < address + bytes; page += PAGE_BYTES) {
    uintptr_t *slot = &learned.tested[hash_mix(page) % TESTED_SLOTS];
    if (*slot != page && !stack_copy_is_readable(page)) return false;
    *slot = page;
  }
  return true;
}

bool heap_copier_read_shared(uint64_t address, void *out, size_t bytes) {
  if (is_in_own_file(address, bytes)) return memcpy(out, at(address), bytes);
  return stack_copy_by_kernel(&learned.tid, address, out, bytes) == (ssize_t)bytes;
}

// A program may have its own copy of a library's variable, which the library then uses too. The
// first file that exports the name has that.
static uint64_t find_symbol(const struct runtime_file *process UNUSED, const char *name) {
  struct loaded_file file = {0};
  if (!loaded_file_find_exporter(name, &file)) return 0;
  const ElfW(Sym) *symbol = loaded_file_find_export(&file, name);
  if (symbol->st_size > largest_symbol_bytes) own_file = file;
  largest_symbol_bytes = MAX(largest_symbol_bytes, symbol->st_size);
  return file.base + symbol->st_value;
}

static bool has_function(const struct runtime_file *process, const char *name) {
  return find_symbol(process, name);
}

static struct file_section find_no_section(const struct runtime_file *process UNUSED,
                                           const char *name UNUSED) {
  return (struct file_section){0};
}

static const void *read_loaded(const struct runtime_file *process UNUSED, uint64_t address,
                               size_t bytes) {
  struct loaded_file file = {0};
  return loaded_file_find_holder(at(address), &file) &&
                 loaded_file_contains(&file, at(address + bytes - 1))
             ? at(address)
             : NULL;
}

static struct loaded_file single_file;

// Zero also for a variable of which the program has its own copy.
static uint64_t find_in_single_file(const struct runtime_file *file, const char *name) {
  uint64_t address = find_symbol(file, name);
  return loaded_file_contains(&single_file, at(address)) ? address - single_file.base : 0;
}

// A file may have its constants in the segment of its code.
static struct file_section find_segment(const struct runtime_file *file UNUSED, const char *name) {
  uint32_t mask = !strcmp(name, ".text") ? PF_X : PF_W, flags = !strcmp(name, ".rodata") ? 0 : mask;
  struct file_section found = {0};
  if (flags == PF_W && strcmp(name, ".data") != 0) return found;
  for (size_t i = 0; i < single_file.segment_count; i++) {
    const ElfW(Phdr) *segment = &single_file.segments[i];
    if (segment->p_type == PT_LOAD && (segment->p_flags & mask) == flags)
      found = (struct file_section){segment->p_vaddr, segment->p_filesz};
  }
  return found;
}

static const void *read_single_file(const struct runtime_file *file, uint64_t address,
                                    size_t bytes) {
  return read_loaded(file, single_file.base + address, bytes);
}

const struct runtime_file *heap_copier_find_file(const char *function, uint64_t *bias) {
  static const struct runtime_file file = {has_function, find_in_single_file, find_segment,
                                           read_single_file};
  single_file = (struct loaded_file){0};
  if (!loaded_file_find_exporter(function, &single_file)) return NULL;
  *bias = single_file.base;
  return &file;
}

void runtime_frames_find(void) {
  static const struct runtime_file process = {has_function, find_symbol, find_no_section,
                                              read_loaded};
  for (size_t id = 0; id < RUNTIME_ID_LIMIT && !own_layout.runtime; id++)
    if (copiers[id] && copiers[id]->recognize(&process, &own_layout)) own_layout.runtime = id;
}

static bool copy_by(const struct runtime_layout *layout, uint32_t generation,
                    struct runtime_copy *copy) {
  const struct heap_copier *copier =
      layout->runtime < RUNTIME_ID_LIMIT ? copiers[layout->runtime] : NULL;
  if (!copier) return false;
  memset(&learned, 0, sizeof learned);
  // A child has another control page, and its parent's memory of what was described.
  return copier->copy(layout, hash_mix(client.pid) + generation, copy);
}

uint64_t runtime_frames_send(struct ring_writer *writer) {
  const struct heap_control *control = writer->control;
  struct runtime_copy copy = {0};
  if (control->wants_runtimes &&
      (copy_by(&own_layout, writer->generation, &copy) ||
       (control->has_layout && copy_by(&control->layout, writer->generation, &copy))) &&
      copy.size <= writer->ring_bytes / 4)
    ring_writer_put(writer, HEAP_RUNTIME_COPY, copy.runtime, copy.bytes, copy.size);
  return copy.stack_end;
}
