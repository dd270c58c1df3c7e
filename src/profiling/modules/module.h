// A module is a file's code as the unwinder knows it, shared by every process that maps the file. A
// process's generated code is a module too. Modules belong to their unwinder's thread.
#pragma once

#include <elfutils/libdw.h>

#include "src/profiling/arch/cpu.h"
#include "src/profiling/arch/derived_row.h"
#include "src/profiling/helper/image.h"
#include "src/profiling/modules/back_off.h"
#include "src/profiling/modules/definitions.h"
#include "src/profiling/symbols/range_index.h"

enum { BYTES_PER_RULE = 160 };  // Beside its slot: libdw's FDE, and the frame on the loop's side.

struct jit_code;
struct module;
struct module_context;

// How the cache makes and ends the modules of generated code, whose state is the folder `jit`'s.
struct jit_operations {
  struct module *(*create)(struct module_context *context);  // Null when out of memory.
  void (*destroy)(struct jit_code *jit);
  size_t (*memory_bytes)(const struct jit_code *jit);
};

// What all of an unwinder's modules share.
struct module_context {
  const struct jit_operations *jit_operations;
  // As in runtimes/runtimes.h. These two are null without runtimes.
  bool (*is_precompiled)(const char *path);
  struct jit_name (*split_jit_name)(char *name, struct buffer *scratch);
  struct helper helper;
  // Whether it watches JIT maps, or has read for a process that has fewer rights than our user.
  bool must_keep_helper;
  struct back_off hung;  // Kinds of request that have recently hung.
  struct definition_writer definitions;
  struct buffer scratch;
  _Atomic bool is_ending;   // Any thread may set this, and then no more files are read.
  size_t loaded_bytes;      // Of tables and JIT maps, since the last sweep.
  size_t source_map_bytes;  // Of the tables that scripts hold now.
  uint32_t
      derivations;  // The helper's work at deriving rules: one a request, and more for much code.
  bool has_reported_deriving;  // Whether a failure to derive rules has been logged.
  // Of the present batch:
  uint64_t batch;
  uint64_t now_ns;
  const char *symbol_folders;
  bool uses_runtimes;
  uint64_t sampled_at_ns;  // The present job's time, on the real-time clock. Zero if unknown.
};

struct derived_block {
  size_t count;
  struct derived_row rows[];
};

struct code_block {
  bool is_read;
  uint8_t bytes[CODE_BLOCK_BYTES];
};

struct module {
  // By file offset, of running addresses and of those that are returned to. The latter are fewer
  // and make most look-ups, so apart they stay in the CPU's caches.
  struct rule_cache rules[2];
  struct range_index fde_index, symbol_index;  // Made once many addresses have been looked up.
  uint64_t used_at_ns;
  uint32_t id;
  struct file_key key;
  struct jit_code *jit;  // Null for a file.
  struct image *image;   // Null for generated code, and for a file that we could not read.
  size_t image_bytes;
  Elf *elf;
  Dwarf_CFI *eh_frame;
  Dwarf *dwarf;
  struct hash_map names;           // Ids of names, by the start of their symbol.
  struct hash_map code_blocks;     // By file offset.
  struct hash_map derived_blocks;  // Rules for code with no CFI, by its first address.
  size_t derived_bytes;
  // After a failure to read the file, which may pass: when to forget what came of it. Else zero.
  uint64_t retry_at_ns;
  uint32_t retries;
  bool is_evicted;
  bool is_over_budget;  // For generated code: whether too much has been loaded for now.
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
int module_ask_with_data(const struct module_view *view, const struct file_request *request,
                         int data, struct file_reply *reply);

static inline int module_ask(const struct module_view *view, const struct file_request *request,
                             struct file_reply *reply) {
  return module_ask_with_data(view, request, -1, reply);
}

// Reads ranges of the memory that the mapping's file holds open: one, or CODE_BLOCK_BYTES in all.
// Bytes that cannot be read are zeros, and set `has_gaps`. False if the process has ended.
bool module_read_memory(const struct module_view *view, const struct memory_range *ranges,
                        size_t count, uint8_t *out, bool *has_gaps);

// Maps an image into a module that has none.
bool module_attach_image(struct module *module, int image_fd);
bool module_reserve_rules(struct module *module);  // A walk needs slots in both caches.
void module_destroy(struct module *module, struct module_context *context);
// Drops the blocks of code that could not be read, and the rules, which may be the worse for it.
void module_forget_failures(struct module *module, struct module_context *context);
void module_forget_derived(struct module *module, uint64_t key);
size_t module_memory_bytes(const struct module *module, const struct module_context *context);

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
