// One file's code, as the unwinder knows it: shared by every process that maps the file. A
// process's generated code is a module too. Modules belong to their unwinder's thread.
#pragma once

#include <elfutils/libdw.h>

#include "src/profiling/arch/cpu.h"
#include "src/profiling/helper/image.h"
#include "src/profiling/jit/jit_history.h"
#include "src/profiling/modules/back_off.h"
#include "src/profiling/modules/definitions.h"

enum { BYTES_PER_RULE = 160 };  // Beside its slot: libdw's FDE, and the frame on the loop's side.

// What all of an unwinder's modules share.
struct module_context {
  struct helper helper;
  struct back_off hung;
  struct definition_writer definitions;
  struct buffer scratch;
  _Atomic bool is_ending;      // Any thread may set this, and then no more files are read.
  size_t loaded_bytes;         // Of tables and JIT maps, since the last sweep.
  uint32_t derivations;        // How often the helper has been asked to derive rules.
  bool has_reported_deriving;  // Whether a failure to derive rules has been logged.
  // Of the present batch:
  uint64_t batch;
  uint64_t now_ns;
  const char *symbol_folders;
  bool uses_runtimes;
  uint64_t sampled_at_ns;  // The present job's time, on the real-time clock. Zero if unknown.
};

// The code of files that a process has copied to other memory. See moved_code.h.
struct moved_code {
  VECTOR(struct mapping) pieces;  // Sorted. Their files are our own, not the loop thread's.
  size_t bytes;
  uint32_t covered_files;  // The address space's count, at the last check.
  uint64_t first_checked_at_ns;
  uint64_t rests_until_ns;  // No check comes before this, whatever the process maps.
  uint64_t due_at_ns;
};

// What a process's jitdump has said.
struct jit_dump_code {
  struct jit_history history;
  uint64_t read_in_batch;
  uint64_t known_until_ns;  // The history lacks nothing from before this real time.
  bool is_bad;
};

// What we know of one process's code that is not mapped from an ELF file.
struct jit_code {
  struct jit_history history;
  struct module_context *context;
  struct module *module;
  // How far its map has been read:
  uint64_t read_in_batch;
  uint64_t read_at_ns;  // The history lacks no line that was written before this real time.
  struct jit_map_look last_look;
  uint8_t last_read[64];  // To notice a map that was written afresh.
  bool is_current;        // Whether the last attempt to read it worked.
  bool was_reported;
  bool must_wait;  // Whether too much has been loaded for now.
  // Frames that the map does not name yet are in a second module, for the look-up at the stop.
  uint32_t pending_id;
  struct hash_map pending_locations;
  // The ancestors from before we watched, beyond those that the address space lists.
  VECTOR(struct ancestor) early_ancestors;
  bool has_sought_ancestors;
  struct moved_code moved;
  struct jit_dump_code dump;
};

struct code_block {
  bool is_read;
  uint8_t bytes[CODE_BLOCK_BYTES];
};

struct module {
  struct rule_cache rules;  // By file offset.
  uint64_t used_at_ns;
  uint32_t id;
  struct file_key key;
  struct jit_code *jit;  // Null for a file.
  struct image *image;   // Null for generated code, and for a file that we could not read.
  size_t image_bytes;
  Elf *elf;
  Dwarf_CFI *eh_frame;
  Dwarf *dwarf;
  struct hash_map names;           // Their ids, by the start of their symbol.
  struct hash_map code_blocks;     // By file offset.
  struct hash_map derived_blocks;  // Rules for code with no CFI, by its first address.
  size_t derived_bytes;
  // After a failure to read the file, which may pass: when to forget what came of it. Else zero.
  uint64_t retry_at_ns;
  uint32_t retries;
  bool is_evicted;
};

// A module, and one process's mapping of it.
struct module_view {
  struct module_context *context;
  struct module *module;
  const struct address_space *space;
  const struct mapping *mapping;
  struct mapping part;  // Where `mapping` points if it is only a part of one of the space's.
};

// Starts a request about the file of a module that has an image.
void module_request_init(const struct module_view *view, enum file_operation operation,
                         struct file_request *request);

// As file_request_call, but a request like one that has recently hung fails at once.
int module_ask(const struct module_view *view, const struct file_request *request,
               struct file_reply *reply);

// Maps an image into a module that has none.
bool module_attach_image(struct module *module, int image_fd);
void module_destroy(struct module *module, struct module_context *context);
// Drops the blocks of code that could not be read, and the rules, which may be the worse for it.
void module_forget_failures(struct module *module, struct module_context *context);
size_t module_memory_bytes(const struct module *module);

// The address in the ELF file's own terms. False if no executable segment holds the offset.
bool module_address_of(const struct module *module, uint64_t offset, uint64_t *address);

// What the loader has added to the file's addresses. False if the mapping holds none of its code.
bool module_find_bias(const struct module_view *view, uint64_t *bias);

// The address of an exported variable, in the file's own terms, or zero. It searches them all.
uint64_t module_find_data_symbol(const struct module *module, const char *name);

static inline uint64_t module_offset_of(const struct module_view *view, uint64_t pc) {
  return pc - view->mapping->start + view->mapping->offset;
}

// Reads code from the file. False if a part is missing, which is then zeros.
bool module_read_code(const struct module_view *view, uint64_t pc, void *out, size_t size);
bool module_read_window(const struct module_view *view, uint64_t pc, struct code_window *window);
