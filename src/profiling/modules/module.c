#include "src/profiling/modules/module.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/clock.h"

#define HUNG_NS (120 * NS_PER_S)

enum {
  STALL_MS = 1000,
  // On a file system whose last request hung, and which may hold many more files.
  SECOND_STALL_MS = 100,
  BASE_BYTES = 32 * 1024,    // What libelf and libdw take, roughly.
  BYTES_PER_OPERATION = 32,  // Of an expression that libdw has decoded. One may take a single byte.
};

void module_request_init(const struct module_view *view, enum file_operation operation,
                         struct file_request *request) {
  file_request_init(request, operation, &view->space->owner, view->mapping);
  request->key = view->module->key;
  request->is_32_bit_vdso = view->mapping->kind == MAPPING_VDSO && view->module->image->is_32_bit;
}

// What hangs may be a folder of debug files that only one user or one container sees, and must not
// cost the others a library that they share.
static int ask_unless_hung(const struct module_view *view, const struct file_request *request,
                           int data, struct file_reply *reply) {
  struct module_context *context = view->context;
  const struct mapping *mapping = view->mapping;
  // All the JIT maps in one root share a folder, but each process has its own locks.
  bool is_of_memory = request->operation == FILE_READ_MEMORY || request->operation == FILE_INSPECT;
  uint64_t subject = mapping && !is_of_memory ? (mapping->file ? mapping->file->identity_hash : 0)
                     : request->operation == FILE_READ_JIT_MAP    ? UINT64_MAX
                     : request->operation == FILE_READ_SOURCE_MAP ? ~request->owner.serial
                                                                  : request->owner.serial;
  uint64_t way[] = {subject, (uintptr_t)request->owner.root, request->owner.uid};
  uint64_t key = hash_bytes(way, sizeof way);
  if (context->is_ending) {
    *reply = (struct file_reply){.status = FILE_MISSING};
    return -1;
  }
  if (back_off_lasts(&context->hung, key, context->now_ns)) {
    file_reply_fail(reply, FILE_HUNG, FILE_TOOK_TOO_LONG);
    return -1;
  }
  uint64_t system[] = {request->operation, request->identity.major, request->identity.minor, way[1],
                       way[2]};
  uint64_t system_key = hash_bytes(system, sizeof system);
  bool is_suspect = back_off_lasts(&context->hung, system_key, context->now_ns);
  const struct space_owner *owner = &request->owner;
  context->must_keep_helper |= request->operation == FILE_READ_JIT_MAP || owner->uid != geteuid() ||
                               (!owner->uid && !owner->reads_all);
  int fd = file_request_call(&context->helper, is_suspect ? SECOND_STALL_MS : STALL_MS, request,
                             mapping, data, reply);
  if (reply->status == FILE_HUNG) {
    back_off_begin(&context->hung, key, context->now_ns + HUNG_NS);
    back_off_begin(&context->hung, system_key, context->now_ns + HUNG_NS);
  } else {
    back_off_end(&context->hung, system_key);
  }
  return fd;
}

static void note_failure(const struct module_view *view) {
  enum { MAX_DOUBLINGS = 6 };
  struct module *module = view->module;
  if (module->retry_at_ns) return;
  module->retry_at_ns =
      view->context->now_ns + (NS_PER_S / 2 << MIN(module->retries, MAX_DOUBLINGS));
  module->retries++;
}

int module_ask_with_data(const struct module_view *view, const struct file_request *request,
                         int data, struct file_reply *reply) {
  int fd = ask_unless_hung(view, request, data, reply);
  bool may_pass = reply->status == FILE_MISSING || reply->status == FILE_HUNG;
  if (may_pass && view->module && view->module->image) note_failure(view);
  return fd;
}

bool module_read_memory(const struct module_view *view, const struct memory_range *ranges,
                        size_t count, uint8_t *out, bool *has_gaps) {
  struct file_request request;
  struct file_reply reply;
  file_request_init(&request, FILE_READ_MEMORY, &view->space->owner, NULL);
  request.offset = count;
  memcpy(request.ranges, ranges, count * sizeof *ranges);
  AUTO_CLOSE int copy = module_ask(view, &request, &reply);
  *has_gaps = reply.status != FILE_OK || reply.count;
  if (reply.status != FILE_OK) return false;
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += ranges[i].bytes;
  if (bytes <= sizeof reply.code) return memcpy(out, reply.code, bytes);
  *has_gaps |= pread(copy, out, bytes, 0) != (ssize_t)bytes;
  if (*has_gaps) memset(out, 0, bytes);
  return true;
}

bool module_attach_image(struct module *module, int image_fd) {
  struct stat status;
  if (fstat(image_fd, &status) || (size_t)status.st_size < sizeof(struct image)) return false;
  void *bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, image_fd, 0);
  if (bytes == MAP_FAILED) return false;
  module->image = bytes;
  module->image_bytes = status.st_size;
  elf_version(EV_CURRENT);
  module->elf = elf_memory(bytes, status.st_size);
  if (module->image->parts[IMAGE_EH_FDES].size) module->eh_frame = dwarf_getcfi_elf(module->elf);
  if (module->image->parts[IMAGE_DEBUG_FDES].size && module->elf) {
    module->dwarf = dwarf_begin_elf(module->elf, DWARF_C_READ, NULL);
  }
  return true;
}

bool module_reserve_rules(struct module *module) {
  return rule_cache_reserve(&module->rules[0]) && rule_cache_reserve(&module->rules[1]);
}

static void forget_rules(struct module *module, struct module_context *context) {
  for (struct rule_cache *rules = module->rules; rules < module->rules + 2; rules++) {
    for (size_t i = 0; i < rules->capacity; i++) {
      definitions_retire(&context->definitions, rules->slots[i].location);
      rules->slots[i] = (struct rule){0};
    }
    rules->count = 0;
  }
}

static bool drop_unread_block(void *block, void *context UNUSED) {
  if (((struct code_block *)block)->is_read) return false;
  free(block);
  return true;
}

void module_forget_failures(struct module *module, struct module_context *context) {
  hash_map_remove_if(&module->code_blocks, drop_unread_block, NULL);
  forget_rules(module, context);
  module->retry_at_ns = 0;
}

void module_destroy(struct module *module, struct module_context *context) {
  forget_rules(module, context);
  definitions_retire_all(&context->definitions, &module->names);
  if (module->jit) context->jit_operations->destroy(module->jit);
  definitions_retire(&context->definitions, module->id);
  hash_map_free_all(&module->code_blocks);
  hash_map_free_all(&module->derived_blocks);
  if (module->eh_frame) dwarf_cfi_end(module->eh_frame);
  dwarf_end(module->dwarf);
  elf_end(module->elf);
  if (module->image) munmap(module->image, module->image_bytes);
  for (size_t i = 0; i < COUNT_OF(module->rules); i++) free(module->rules[i].slots);
  free(module->fde_index.counts);
  free(module->symbol_index.counts);
  free(module);
}

void module_forget_derived(struct module *module, uint64_t key) {
  AUTO_FREE struct derived_block *block = hash_map_remove(&module->derived_blocks, key);
  if (block) module->derived_bytes -= sizeof *block + block->count * sizeof *block->rows;
}

size_t module_memory_bytes(const struct module *module, const struct module_context *context) {
  const struct rule_cache *rules = module->rules;
  return BASE_BYTES + module->image_bytes +
         ((size_t)module->fde_index.stretch_count + module->symbol_index.stretch_count) *
             sizeof(uint32_t) +
         (rules[0].capacity + rules[1].capacity) * sizeof(struct rule) +
         (rules[0].count + rules[1].count + module->names.count) * BYTES_PER_RULE +
         module->code_blocks.count * CODE_BLOCK_BYTES + module->derived_bytes +
         (module->image ? module->image->expression_bytes * BYTES_PER_OPERATION : 0) +
         (module->jit ? context->jit_operations->memory_bytes(module->jit) : 0);
}

bool module_address_of(const struct module *module, uint64_t offset, uint64_t *address) {
  for (size_t i = 0; module->image && i < IMAGE_MAX_SEGMENTS; i++) {
    const struct image_segment *segment = &module->image->segments[i];
    if (offset - segment->offset >= segment->size) continue;
    *address = offset - segment->offset + segment->address;
    return true;
  }
  return false;
}

bool module_find_bias(const struct module_view *view, uint64_t *bias) {
  const struct mapping *mapping = view->mapping;
  for (size_t i = 0; view->module->image && i < IMAGE_MAX_SEGMENTS; i++) {
    const struct image_segment *segment = &view->module->image->segments[i];
    if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
        segment->offset + segment->size <= mapping->offset)
      continue;
    *bias = mapping->start - mapping->offset + segment->offset - segment->address;
    return true;
  }
  return false;
}

uint64_t module_find_data_symbol(const struct module *module, const char *name) {
  if (!module->image) return 0;
  struct cursor rest = cursor_over(image_part(module->image, IMAGE_DATA_SYMBOLS),
                                   module->image->parts[IMAGE_DATA_SYMBOLS].size);
  while (rest.left && !rest.failed) {
    uint64_t address = cursor_u64(&rest);
    if (!strcmp(cursor_string(&rest), name)) return address;
  }
  return 0;
}

static const struct code_block *block_at(const struct module_view *view, uint64_t offset) {
  struct code_block *block = hash_map_get(&view->module->code_blocks, offset);
  if (block) return block;
  struct file_request request;
  struct file_reply reply;
  module_request_init(view, FILE_READ_CODE, &request);
  request.offset = offset;
  AUTO_CLOSE int fd UNUSED = module_ask(view, &request, &reply);
  if (reply.status != FILE_OK) note_failure(view);
  block = malloc(sizeof *block);
  if (!block || !hash_map_put(&view->module->code_blocks, offset, block)) {
    free(block);
    return NULL;
  }
  block->is_read = reply.status == FILE_OK;
  if (block->is_read) memcpy(block->bytes, reply.code, sizeof block->bytes);
  return block;
}

bool module_read_code(const struct module_view *view, uint64_t pc, void *out, size_t size) {
  memset(out, 0, size);
  if (!view->module->image) return false;
  uint64_t offset = module_offset_of(view, pc);
  for (size_t done = 0, part; done < size; done += part) {
    uint64_t inside = (offset + done) % CODE_BLOCK_BYTES;
    part = MIN(size - done, CODE_BLOCK_BYTES - inside);
    const struct code_block *block = block_at(view, offset + done - inside);
    if (!block || !block->is_read) return false;
    memcpy((uint8_t *)out + done, block->bytes + inside, part);
  }
  return true;
}

bool module_read_window(const struct module_view *view, uint64_t pc, struct code_window *window) {
  window->is_32_bit = view->module->image && view->module->image->is_32_bit;
  return module_read_code(view, pc - CODE_WINDOW_SIDE, window->bytes, sizeof window->bytes);
}
