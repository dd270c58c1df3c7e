#include "src/profiling/runtimes/hotspot/code_cache.h"

#include "src/base/text.h"
#include "src/profiling/runtimes/hotspot/methods.h"

enum { MAX_SCOPES = 256, MAX_FRAME_WORDS = 1 << 20, MAX_PLACES = 1 << 20, SITE_BYTES = 200 };

enum { NO_BYTECODE = -2 };  // The VM has -1 for a method's entry.

// A piece of generated code.
struct blob {
  struct validity validity;
  uint64_t address;
  uint64_t serial;
  struct step_code code;
  char name[48];
  bool is_method;
};

// A site while it is being worked out.
struct draft {
  uint32_t locations[MAX_SCOPES];
  struct site site;
};

static const struct code_heap *find_heap(const struct jvm *jvm, uint64_t pc) {
  for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + MAX_CODE_HEAPS; heap++)
    if (pc >= heap->start && pc < heap->end) return heap;
  return NULL;
}

bool code_cache_contains(const struct jvm *jvm, uint64_t pc) { return find_heap(jvm, pc); }

// A heap has a byte for each of its segments, which says how many to go back towards the start of
// that block. Returns the block, or zero.
static uint64_t find_block(struct jvm *jvm, uint64_t pc) {
  enum { FREE = 0xff, MAX_HOPS = 4096 };
  const struct code_heap *heap = find_heap(jvm, pc);
  uint64_t segment = heap ? (pc - heap->start) >> heap->segment_shift : 0;
  for (int hops = 0; heap && hops < MAX_HOPS; hops++) {
    uint64_t back = remote_memory_number(&jvm->memory, heap->segment_map + segment, 1);
    if (back == FREE || back > segment) return 0;
    if (!back) return heap->start + (segment << heap->segment_shift);
    segment -= back;
  }
  return 0;
}

// From the blob's address, if this version has an offset in place of the address.
static uint64_t read_address(struct jvm *jvm, uint64_t blob, struct vm_field address,
                             struct vm_field offset) {
  return address.bytes ? vm_read(&jvm->memory, blob, address)
                       : blob + vm_read(&jvm->memory, blob, offset);
}

static bool read_blob(struct jvm *jvm, struct blob *blob) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  uint64_t address = blob->address;
  uint64_t words = vm_read(memory, address, layout->blob_frame_words);
  blob->code = (struct step_code){
      memory, read_address(jvm, address, layout->blob_code, layout->blob_code_offset),
      address + vm_read(memory, address, layout->blob_data_offset),
      .frame_bytes = words < MAX_FRAME_WORDS ? 8 * words : 0};
  bool is_used = jvm_read_fact(jvm, &blob->validity, address - layout->block_size.offset,
                               layout->block_is_used);
  remote_memory_string(memory, vm_read(memory, address, layout->blob_name), blob->name,
                       sizeof blob->name);
  blob->is_method = !strcmp(blob->name, "nmethod") || !strcmp(blob->name, "native nmethod");
  jvm_read_fact(jvm, &blob->validity, address,
                blob->is_method ? layout->compile_id : layout->blob_name);
  // Code whose class is unloaded may stay for a while, and then points at other classes' methods.
  if (blob->is_method && !jvm_read_fact(jvm, &blob->validity, address, layout->method))
    return false;
  return is_used && !memory->failed && blob->code.start > address;
}

static struct blob *find_blob(struct jvm *jvm, uint64_t pc) {
  uint64_t block = find_block(jvm, pc), address = block + jvm->layout.block_size.offset;
  struct blob *old = hash_map_get(&jvm->blobs, address), fresh = {.address = address};
  if (!block || !read_blob(jvm, &fresh)) return NULL;
  if (old && !old->validity.is_gone) return old;
  fresh.serial = ++jvm->last_blob_serial;
  jvm->bytes += old ? 0 : sizeof fresh;
  hash_map_put_copy(&jvm->blobs, address, &fresh, sizeof fresh);
  return hash_map_get(&jvm->blobs, address);
}

// Without a bytecode, any line of the method may be running, or any method that it calls.
static bool add_method(struct jvm *jvm, struct draft *draft, uint64_t address, int64_t bytecode) {
  struct java_method *method = java_method_find(jvm, address);
  // A method lives as long as its code, so the one that is there now is the right one.
  if (!method || draft->site.location_count == MAX_SCOPES ||
      !jvm_schedule_check(jvm, &method->validity))
    return false;
  bool is_known = bytecode != NO_BYTECODE;
  draft->site.has_inlined_code |= !is_known && method->may_call;
  uint32_t location = source_function_add_location(
      &method->function, &jvm->context->definitions,
      is_known ? java_method_line(method, bytecode) : 0, ROLE_COMPILED);
  if (location) draft->locations[draft->site.location_count++] = location;
  return location;
}

// A compiled method lists places in its code, each with the scope that is running there: a method,
// a bytecode in it, and the scope into which it was inlined.
struct debug_data {
  uint64_t places, place_count, scopes, metadata;
};

static struct debug_data read_debug_data(struct jvm *jvm, uint64_t blob) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  bool is_apart = layout->immutable_data.bytes;
  uint64_t base = is_apart ? vm_read(memory, blob, layout->immutable_data) : blob;
  uint64_t places = vm_read(memory, blob, layout->places_offset);
  uint64_t end =
      vm_read(memory, blob, is_apart ? layout->scopes_offset : layout->places_end_offset);
  uint64_t metadata = blob + vm_read(memory, blob, layout->metadata_offset) +
                      (is_apart ? vm_read(memory, blob, layout->blob_data_offset) : 0);
  if (layout->mutable_data.bytes) {
    metadata = vm_read(memory, blob, layout->mutable_data) +
               vm_read(memory, blob, layout->relocation_bytes);
  }
  return (struct debug_data){
      base + places, MIN((end - places) / layout->place_size.offset, MAX_PLACES),
      is_apart ? base + end : vm_read(memory, blob, layout->scopes), metadata};
}

// A compiler always lists the safepoints, among which are calls, and a mark at each end. Any
// further place shows that the VM had it record all instructions at that time.
static bool lists_all_instructions(struct jvm *jvm, uint64_t blob, const struct debug_data *data) {
  uint64_t safepoints = vm_read(&jvm->memory, blob, jvm->layout.blob_safepoints);
  return data->place_count >
         2 + (safepoints ? vm_read(&jvm->memory, safepoints, jvm->layout.safepoint_count) : 0);
}

// The scope of the first place from an offset on, or zero. A place ends its run of instructions.
static uint32_t find_scope(struct jvm *jvm, const struct debug_data *data, int64_t offset,
                           bool *is_exact) {
  const struct vm_layout *layout = &jvm->layout;
  struct remote_memory *memory = &jvm->memory;
  uint64_t stride = layout->place_size.offset;
  size_t index = FIRST_INDEX_WHERE(
      i, data->place_count,
      (int32_t)vm_read(memory, data->places + i * stride, layout->place_pc) >= offset);
  if (index == data->place_count) return 0;
  *is_exact = (int32_t)vm_read(memory, data->places + index * stride, layout->place_pc) == offset;
  return vm_read(memory, data->places + index * stride, layout->place_scope);
}

static bool add_scopes(struct jvm *jvm, struct draft *draft, const struct debug_data *data,
                       uint32_t scope) {
  while (scope) {
    struct vm_numbers numbers = {&jvm->memory, data->scopes + scope, jvm->major_version};
    scope = vm_numbers_next(&numbers);
    uint64_t index = vm_numbers_next(&numbers);
    int64_t bytecode = (int64_t)vm_numbers_next(&numbers) - 1;
    uint64_t method = remote_memory_number(&jvm->memory, data->metadata + 8 * (index - 1), 8);
    if (jvm->memory.failed || !add_method(jvm, draft, method, bytecode)) return false;
  }
  return true;
}

// After its body come the stubs that a method calls, and then the entries for exceptions and for
// deoptimized frames.
static uint64_t end_of_body(struct jvm *jvm, const struct blob *blob) {
  uint64_t stubs = blob->address + vm_read(&jvm->memory, blob->address, jvm->layout.stubs_offset);
  return stubs > blob->code.start ? MIN(stubs, blob->code.end) : blob->code.end;
}

// Before its entry, a method checks its receiver.
static struct method_step step_in_method(struct jvm *jvm, const struct blob *blob, uint64_t pc,
                                         bool is_return) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  struct step_code code = blob->code;
  bool is_for_loop = (int32_t)vm_read(memory, blob->address, layout->entry_bytecode) >= 0;
  code.entry = vm_read(memory, blob->address, is_for_loop ? layout->loop_entry : layout->entry);
  if (!is_for_loop && !code.entry)
    code.entry = code.start + vm_read(memory, blob->address, layout->entry_offset);
  code.end = end_of_body(jvm, blob);
  if ((pc < code.entry && !is_for_loop && !is_return) || !code.frame_bytes ||
      code.entry - code.start >= code.end - code.start)
    return (struct method_step){.step = steps_with_no_frame()};
  return steps_in_method(&code, pc, is_return);
}

static bool is_deoptimizer(struct jvm *jvm, uint64_t blob, uint64_t pc) {
  const struct vm_layout *layout = &jvm->layout;
  return pc == read_address(jvm, blob, layout->deoptimizer, layout->deoptimizer_offset) ||
         pc ==
             read_address(jvm, blob, layout->handle_deoptimizer, layout->handle_deoptimizer_offset);
}

static bool describe_method(struct jvm *jvm, const struct blob *blob, uint64_t pc, bool is_return,
                            struct draft *draft) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  struct site *site = &draft->site;
  uint64_t address = blob->address;
  if (is_return && is_deoptimizer(jvm, address, pc)) {
    site->original_pc_offset = (int32_t)vm_read(memory, address, layout->original_pc_offset);
    site->is_invalid = false;
    return site->is_deoptimizer = true;
  }
  bool is_catching = pc == address + vm_read(memory, address, layout->catcher_offset);
  if (!is_return && !is_catching && pc >= end_of_body(jvm, blob)) {
    steps_add(&site->steps, steps_with_no_frame(), SHOWS_NOTHING);
    return true;
  }
  struct debug_data data = read_debug_data(jvm, address);
  bool is_at_place = false;
  uint32_t scope =
      find_scope(jvm, &data, (int64_t)(pc - blob->code.start) + !is_return, &is_at_place);
  bool is_safepoint = is_return && is_at_place;
  site->is_invalid &= !is_safepoint;
  if (site->is_invalid) return true;
  struct method_step found = {step_by_size(REGISTER_SP, blob->code.frame_bytes), .is_whole = true};
  if (!is_safepoint && !is_catching) found = step_in_method(jvm, blob, pc, is_return);
  steps_add(&site->steps, found.step, SHOWS_SITE);
  if (!scope && found.resumes_at)
    scope = find_scope(jvm, &data, (int64_t)(found.resumes_at - blob->code.start), &is_at_place);
  if (!found.is_whole || !(is_safepoint || lists_all_instructions(jvm, address, &data))) scope = 0;
  uint64_t method = vm_read(memory, address, layout->method);
  if (memory->failed) return false;
  return scope ? add_scopes(jvm, draft, &data, scope)
               : add_method(jvm, draft, method, found.is_whole ? NO_BYTECODE : 0);
}

// A stub's frame is not described. If its instructions do not tell, it is tried in several shapes.
static void add_stub_steps(const struct blob *blob, uint64_t pc, bool is_return,
                           struct steps *steps) {
  const char *name = blob->name;
  uint32_t frame_bytes = blob->code.frame_bytes;
  struct step step, by_frame_pointer = step_by_size(REGISTER_FP, 16);
  steps->may_have_native_caller = true;
  if (is_return && frame_bytes)
    return steps_add(steps, step_by_size(REGISTER_SP, frame_bytes), SHOWS_SITE);
  if (!is_return &&
      names_match(name, PATTERNS("^vtable", "^flush_icache", "^MethodHandles", "^InlineCache")))
    return steps_add(steps, steps_with_no_frame(), SHOWS_SITE);
  if (steps_find_in_stub(&blob->code, pc, names_match(name, PATTERNS("xception", "rethrow")),
                         &step))
    steps_add(steps, step, SHOWS_SITE);
  if (is_return) {
    // The stub of a method's entry barrier pushes a word before its frame.
    struct step below_word = step_by_size(REGISTER_FP, 24);
    below_word.fp = by_frame_pointer.fp;
    steps_add(steps, by_frame_pointer, SHOWS_SITE);
    return steps_add(steps, below_word, SHOWS_SITE);
  }
  steps_add_guess(steps, steps_with_no_frame());
  steps_add_guess(steps, by_frame_pointer);
  if (frame_bytes) steps_add_guess(steps, step_by_size(REGISTER_SP, frame_bytes));
}

static void describe_stub(struct jvm *jvm, const struct blob *blob, uint64_t pc, bool is_return,
                          struct draft *draft) {
  enum { CALL_STUB_BYTES = 256 };
  struct site *site = &draft->site;
  struct steps *steps = &site->steps;
  const char *name = blob->name;
  bool is_call_stub =
      is_return ? pc == jvm->call_stub_return
                : pc - jvm->call_stub_return + CALL_STUB_BYTES / 2 < CALL_STUB_BYTES * 3 / 4;
  // A virtual thread returns into a stub where its further frames are in the Java heap.
  site->has_parked_callers =
      site->is_invalid && text_starts_with(name, "StubRoutines") && jvm->major_version >= 19;
  if (is_call_stub) {
    steps->may_have_native_caller = true;
    steps_add(steps, step_by_size(REGISTER_FP, 16), SHOWS_SITE);
  } else if (!text_starts_with(name, "I2C/C2I")) {
    add_stub_steps(blob, pc, is_return, steps);
  } else if (!is_return) {
    *steps = steps_in_adapter(&blob->code, pc);
  }
  draft->locations[0] = source_function_add_label(&jvm->context->definitions, JIT_MODULE_PATH,
                                                  is_call_stub ? "call_stub" : name,
                                                  is_call_stub ? ROLE_RUNTIME : ROLE_PLAIN);
  site->location_count = draft->locations[0] != 0;
}

static bool describe_interpreter(struct jvm *jvm, uint64_t pc, bool is_return, struct site *site) {
  VECTOR_EACH (codelet, &jvm->codelets) {
    if (pc < jvm->codelets.items->start) break;
    if (pc >= codelet->end) continue;
    if (is_return) {
      steps_add(&site->steps, step_from_interpreter(), SHOWS_INTERPRETED);
    } else {
      site->steps = steps_in_interpreter(
          &(struct step_code){&jvm->memory, codelet->start, .end = codelet->end},
          codelet->is_method_entry, pc);
    }
    site->is_invalid = false;  // The interpreter pushes its own return addresses.
    return true;
  }
  return false;
}

static bool describe(struct jvm *jvm, uint64_t pc, bool is_return, struct draft *draft) {
  struct site *site = &draft->site;
  jvm->memory.failed = false;
  site->is_invalid = is_return && !steps_find_call(&jvm->memory, pc, &site->call_target);
  if (describe_interpreter(jvm, pc, is_return, site)) return !jvm->memory.failed;
  struct blob *blob = find_blob(jvm, pc - is_return);
  if (!blob || !jvm_may_use(jvm, &blob->validity) || !jvm_schedule_check(jvm, &blob->validity))
    return false;
  site->blob_address = blob->address;
  site->blob_serial = blob->serial;
  site->code_start = blob->code.start;
  site->code_end = blob->code.end;
  if (pc - is_return < blob->code.start || pc - is_return >= blob->code.end)
    return site->is_invalid = true;
  if (blob->is_method) return describe_method(jvm, blob, pc, is_return, draft);
  describe_stub(jvm, blob, pc, is_return, draft);
  return !jvm->memory.failed;
}

static void retire(struct jvm *jvm, const uint32_t *locations, size_t count) {
  for (size_t i = 0; i < count; i++) definitions_retire(&jvm->context->definitions, locations[i]);
}

static void destroy(struct jvm *jvm, struct site *site) {
  jvm->bytes -= SITE_BYTES + site->location_count * 16;
  retire(jvm, site->locations, site->location_count);
  free(site);
}

static const struct site *add_site(struct jvm *jvm, uint64_t key, uint64_t pc, bool is_return) {
  struct draft draft = {0};
  bool is_described = describe(jvm, pc, is_return, &draft);
  size_t count = draft.site.location_count;
  struct site *site = is_described ? malloc(sizeof *site + count * sizeof *site->locations) : NULL;
  if (!site || !hash_map_put(&jvm->sites, key, site)) {
    retire(jvm, draft.locations, count);
    return free(site), NULL;
  }
  *site = draft.site;
  site->locations = (uint32_t *)(site + 1);
  memcpy(site->locations, draft.locations, count * sizeof *site->locations);
  jvm->bytes += SITE_BYTES + count * 16;
  (void)VECTOR_PUSH(&jvm->new_sites, key);
  return site;
}

const struct site *code_cache_find(struct jvm *jvm, uint64_t pc, bool is_return) {
  uint64_t key = pc << 1 | is_return;
  struct site *site = hash_map_get(&jvm->sites, key);
  if (site && !site->blob_address) return site;
  struct blob *blob = site ? hash_map_get(&jvm->blobs, site->blob_address) : NULL;
  if (blob && blob->serial == site->blob_serial && !blob->validity.is_gone)
    return jvm_may_use(jvm, &blob->validity) ? site : NULL;
  if (site) destroy(jvm, hash_map_remove(&jvm->sites, key));
  return jvm->bytes > MAX_JVM_BYTES ? NULL : add_site(jvm, key, pc, is_return);
}

void code_cache_end_walk(struct jvm *jvm, bool is_confirmed) {
  VECTOR_EACH (key, &jvm->new_sites) {
    struct site *site = is_confirmed ? NULL : hash_map_remove(&jvm->sites, *key);
    if (site) destroy(jvm, site);
  }
  jvm->new_sites.count = 0;
}

void code_cache_clear(struct jvm *jvm) {
  struct site *site;
  HASH_MAP_EACH (site, &jvm->sites) destroy(jvm, site);
  hash_map_deinit(&jvm->sites);
  jvm->bytes -= jvm->blobs.count * sizeof(struct blob);
  hash_map_free_all(&jvm->blobs);
  VECTOR_FREE(&jvm->new_sites);
}
