#include "src/profiling/runtimes/v8/code.h"

#include "src/base/clock.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/v8/safepoints.h"

enum {
  CODE_ALIGNMENT = 32,
  MAX_SEARCH_BYTES = 1024 * 1024,  // V8 compiles no function that is nearly so large.
  MAX_INLINED_DEPTH = 64,
  RECENT_BATCHES = 16,
  MAX_PAGES_WITHOUT_CODE = 4096,
  FACT_COUNT = 2,
  KIND_MASK = 15,
};

// How many codes start at or before the address.
static size_t count_up_to(const struct v8_heap *heap, uint64_t address) {
  size_t low = 0, high = heap->codes.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (heap->codes.items[middle]->start <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static void destroy(struct v8_heap *heap, struct v8_code *code) {
  definitions_retire(&v8_heap_context(heap)->definitions, code->label);
  heap->bytes -= code->bytes;
  buffer_deinit(&code->positions);
  buffer_deinit(&code->bytecodes);
  hash_map_free_all(&code->sites);
  free(code);
}

static void count_bytes(struct v8_heap *heap, struct v8_code *code, size_t bytes) {
  code->bytes += bytes;
  heap->bytes += bytes;
}

// One request serves the code and others that the batch is likely to need. Once the process has
// ended, nothing shows what it did last.
static void check(struct v8_heap *heap, struct v8_code *code) {
  enum { MAX_CODES = MAX_MEMORY_RANGES / FACT_COUNT };
  uint64_t batch = v8_heap_context(heap)->batch, values[MAX_MEMORY_RANGES];
  struct v8_code *codes[MAX_CODES] = {code};
  struct memory_range ranges[MAX_MEMORY_RANGES] = {0};
  size_t count = 1;
  VECTOR_EACH (each, &heap->codes) {
    if (count < MAX_CODES && *each != code && (*each)->checked_in_batch != batch &&
        (*each)->used_in_batch + RECENT_BATCHES >= batch)
      codes[count++] = *each;
  }
  for (size_t i = 0; i < count * FACT_COUNT; i++)
    ranges[i] = (struct memory_range){codes[i / FACT_COUNT]->facts[i % FACT_COUNT].address, 8};
  bool is_read = heap->read_uncached(heap, ranges, count * FACT_COUNT, (uint8_t *)values);
  for (size_t i = 0; i < count * FACT_COUNT; i++) {
    struct v8_code *each = codes[i / FACT_COUNT];
    each->checked_in_batch = batch;
    each->is_in_doubt = !is_read;
    each->is_gone |= is_read && values[i] != each->facts[i % FACT_COUNT].value;
  }
}

// The code whose instructions start at the address, or zero.
static uint64_t code_starting_at(struct v8_heap *heap, uint64_t start) {
  const struct v8_layout *layout = &heap->layout;
  uint64_t stream = start - layout->stream_header_bytes + V8_TAG;
  uint64_t object = v8_heap_field(heap, stream, V8_STREAM_CODE);
  if (!v8_is_object(object) || !v8_is_object(v8_heap_field(heap, stream, 0))) return 0;
  bool is_code = v8_heap_type(heap, stream) == layout->stream_type &&
                 v8_heap_type(heap, object) == layout->code_type &&
                 v8_heap_field(heap, object, V8_CODE_START) == start;
  heap->memory.failed = false;
  return is_code ? object : 0;
}

static struct v8_code_fact read_fact(struct v8_heap *heap, uint64_t object, uint64_t offset) {
  return (struct v8_code_fact){object - V8_TAG + offset, v8_heap_field(heap, object, offset)};
}

// In deoptimization data, the function comes just before the inlined calls, and the exits after.
static uint64_t read_own_shared(struct v8_heap *heap, const struct v8_code *code) {
  enum { WRAPPED = 8 };
  uint64_t shared = v8_heap_item(heap, code->data, heap->layout.inlinings_index - 1);
  bool is_wrapped = heap->layout.major >= V8_FIRST_WITH_WRAPPED_FUNCTION;
  return is_wrapped ? v8_heap_field(heap, shared, WRAPPED) : shared;
}

static void read_optimized(struct v8_heap *heap, struct v8_code *code) {
  const struct v8_layout *layout = &heap->layout;
  code->facts[1] = read_fact(heap, code->data, V8_ARRAY_DATA + 8 * layout->optimization_id_index);
  int32_t exits = v8_small_integer(v8_heap_item(heap, code->data, layout->inlinings_index + 1));
  code->exits_offset = exits > 0 ? (uint32_t)exits : UINT32_MAX;
  uint64_t shared = read_own_shared(heap, code);
  if (!heap->memory.failed) code->function = v8_function_find_now(heap, shared);
  heap->memory.failed |= !code->function;
}

// The two kinds of optimized code follow the baseline's.
static void read_details(struct v8_heap *heap, struct v8_code *code) {
  const struct v8_layout *layout = &heap->layout;
  uint32_t kind = v8_heap_field(heap, code->object, layout->code_flags) & KIND_MASK;
  code->data = v8_heap_field(heap, code->object, layout->code_data);
  code->facts[0] =
      read_fact(heap, code->start - layout->stream_header_bytes + V8_TAG, V8_STREAM_CODE);
  code->facts[1] = read_fact(heap, code->object, layout->code_size);
  if (kind == layout->regexp_kind) code->kind = V8_CODE_REGEXP;
  if (kind - layout->baseline_kind > 2) return;
  v8_heap_read_bytes(heap, v8_heap_field(heap, code->object, layout->code_positions), V8_ARRAY_DATA,
                     &code->positions);
  code->kind = kind == layout->baseline_kind ? V8_CODE_BASELINE : V8_CODE_OPTIMIZED;
  code->is_maglev = kind == layout->baseline_kind + 1u;
  if (code->kind == V8_CODE_OPTIMIZED) return read_optimized(heap, code);
  v8_heap_read_bytes(heap, v8_function_find_bytecodes(heap, code->data), layout->bytecodes_data,
                     &code->bytecodes);
}

// Takes the place of all the code that it overlaps.
static bool insert(struct v8_heap *heap, struct v8_code *code) {
  if (!VECTOR_RESERVE(&heap->codes, heap->codes.count + 1)) return false;
  struct v8_code **codes = heap->codes.items;
  size_t end = count_up_to(heap, code->start + code->size - 1), first = end;
  while (first && codes[first - 1]->start + codes[first - 1]->size > code->start)
    destroy(heap, codes[--first]);
  memmove(codes + first + 1, codes + end, (heap->codes.count - end) * sizeof(void *));
  codes[first] = code;
  heap->codes.count += 1 - (end - first);
  return true;
}

// Code that covers an address has overwritten any older header between its own and that address.
static struct v8_code *read_code(struct v8_heap *heap, uint64_t address) {
  const struct module_context *context = v8_heap_context(heap);
  uint64_t page = address / REMOTE_PAGE_BYTES, start = address & -CODE_ALIGNMENT, object = 0;
  uint32_t second = context->now_ns / NS_PER_S + 1;
  if (hash_map_get_id(&heap->pages_without_code, page) == second || heap->bytes > V8_MAX_HEAP_BYTES)
    return NULL;
  heap->memory.failed = false;
  while (!heap->memory.failed && address - start < MAX_SEARCH_BYTES &&
         !(object = code_starting_at(heap, start)))
    start -= CODE_ALIGNMENT;
  if (!object) {
    if (heap->pages_without_code.count == MAX_PAGES_WITHOUT_CODE)
      hash_map_deinit(&heap->pages_without_code);
    if (address - start > 4 * REMOTE_PAGE_BYTES)
      hash_map_put_id(&heap->pages_without_code, page, second);
    return NULL;
  }
  uint32_t size = v8_heap_field(heap, object, heap->layout.code_size);
  struct v8_code *code = address - start < size ? malloc(sizeof *code) : NULL;
  if (!code) return NULL;
  *code = (struct v8_code){start, size, .object = object, .checked_in_batch = context->batch};
  read_details(heap, code);
  code->known_since_ns = code->read_at_ns = clock_ns(CLOCK_REALTIME);
  count_bytes(heap, code, sizeof *code + code->positions.size + code->bytecodes.size);
  if (!heap->memory.failed && insert(heap, code)) return code;
  destroy(heap, code);
  return NULL;
}

bool v8_code_is_of(struct v8_heap *heap, struct v8_code *code, const struct v8_identity *runs) {
  if (code->kind == V8_CODE_BASELINE && !code->function &&
      v8_function_read_data(heap, runs) == code->object)
    code->function = v8_function_find(heap, runs);
  return code->kind == V8_CODE_OTHER || (code->function && code->function->id == runs->id);
}

// Nothing in baseline code tells it from other code of the same size at the same addresses.
static bool was_replaced(struct v8_heap *heap, const struct v8_code *code,
                         const struct v8_identity *runs) {
  return code->kind == V8_CODE_BASELINE && code->function &&
         v8_function_read_data(heap, runs) == code->object;
}

struct v8_code *v8_code_find(struct v8_heap *heap, uint64_t address,
                             const struct v8_identity *runs) {
  const struct module_context *context = v8_heap_context(heap);
  size_t count = count_up_to(heap, address);
  struct v8_code *known = count ? heap->codes.items[count - 1] : NULL;
  if (known && address - known->start >= known->size) known = NULL;
  if (known) {
    if (known->checked_in_batch != context->batch) check(heap, known);
    known->used_in_batch = context->batch;
    if (!known->is_gone && (!runs || v8_code_is_of(heap, known, runs))) return known;
    // It still serves a sample of its function, unless that has new code in the same place.
    if (known->is_gone && runs && known->function && known->function->id == runs->id &&
        !code_starting_at(heap, known->start))
      return known;
    if (!known->is_gone && !was_replaced(heap, known, runs)) return NULL;
  }
  struct v8_code *code = read_code(heap, address);
  if (!code) return NULL;
  code->used_in_batch = context->batch;
  return !runs || v8_code_is_of(heap, code, runs) ? code : NULL;
}

static uint32_t locate_baseline(struct v8_heap *heap, const struct v8_code *code, uint64_t offset,
                                const struct v8_identity *identity) {
  enum { WIDTHS = 3, MAX_BYTECODES = 256 };
  const struct v8_layout *layout = &heap->layout;
  uint8_t sizes[WIDTHS * MAX_BYTECODES];
  remote_memory_read(&heap->memory, layout->bytecode_sizes, sizes,
                     WIDTHS * MIN((size_t)layout->bytecode_count, MAX_BYTECODES));
  int64_t bytecode = v8_position_find_bytecode(
      layout, cursor_over(code->positions.data, code->positions.size),
      cursor_over(code->bytecodes.data, code->bytecodes.size), sizes, offset);
  return v8_function_locate_bytecode(heap, code->function, identity, (int32_t)bytecode,
                                     ROLE_COMPILED);
}

// For a place in code that has no table of positions, and that is no call.
static uint32_t locate_without_position(struct v8_heap *heap, const struct v8_code *code,
                                        uint32_t *locations) {
  uint64_t calls = v8_heap_item(heap, code->data, heap->layout.inlinings_index);
  uint32_t count = 0;
  if (v8_small_integer(v8_heap_field(heap, calls, V8_ARRAY_LENGTH))) {
    locations[count++] =
        source_function_marker(&v8_heap_context(heap)->definitions, "[inlined code]");
    runtime_findings_add_note(heap->reader->findings,
                              "[inlined code] is a JavaScript function or one inlined into it, "
                              "which this Node does not tell apart "
                              "in Maglev's code; use Node 26, or start it with --no-maglev");
  }
  locations[count++] = v8_function_locate(heap, code->function, V8_UNKNOWN_POSITION, ROLE_COMPILED);
  return !heap->memory.failed && !code->is_gone && locations[0] && locations[count - 1] ? count : 0;
}

// Maglev compiles the first turn of a loop apart, and then gives all the rest the position of the
// loop's last jump. `shared` is zero for the code's own function.
static uint32_t locate_position(struct v8_heap *heap, const struct v8_code *code,
                                struct v8_function *function, uint64_t shared, int32_t offset) {
  if (code->is_maglev &&
      v8_function_may_close_loop(heap, function, shared ?: read_own_shared(heap, code), offset))
    offset = V8_UNKNOWN_POSITION;
  return v8_function_locate(heap, function, offset, ROLE_COMPILED);
}

// An inlined call has the position of the call, and the index of its function among the literals.
// Returns the number of locations, or zero.
static uint32_t locate_optimized(struct v8_heap *heap, const struct v8_code *code, uint64_t offset,
                                 uint32_t *locations) {
  enum { INLINING_WORDS = 2 };
  const struct v8_layout *layout = &heap->layout;
  // The first exit's address, as a return address, stands for the byte before it.
  if (offset + 1 >= code->exits_offset) {
    uint64_t call_end = v8_safepoint_find(heap, code, offset + 1).call_end;
    if (!call_end && offset >= code->exits_offset) return 0;
    if (call_end) offset = call_end - 1;
  }
  struct v8_position position = v8_position_find(
      layout, cursor_over(code->positions.data, code->positions.size), (int64_t)offset);
  if (code->is_maglev && !code->positions.size) {
    heap->memory.failed = false;
    struct v8_safepoint call = v8_safepoint_find(heap, code, offset + 1);
    if (!call.call_end || !v8_safepoint_find_position(heap, code, call.index, &position))
      return locate_without_position(heap, code, locations);
  }
  uint32_t count = 0;
  while (position.inlining >= 0) {
    if (code->is_gone || count == MAX_INLINED_DEPTH) return 0;
    heap->memory.failed = false;
    uint64_t calls = v8_heap_item(heap, code->data, layout->inlinings_index);
    uint64_t at = V8_ARRAY_DATA + (uint64_t)position.inlining * INLINING_WORDS * 8;
    uint64_t call = v8_heap_field(heap, calls, at);
    int32_t index = (int32_t)v8_heap_field(heap, calls, at + 8);
    struct v8_function *function = code->function;
    uint64_t shared = 0;
    if (index >= 0) {
      shared = v8_heap_item(heap, v8_heap_item(heap, code->data, layout->literals_index), index);
      function = heap->memory.failed ? NULL : v8_function_find_now(heap, shared);
    }
    if (!function || heap->memory.failed || position.offset > (int64_t)function->end) return 0;
    locations[count] = locate_position(heap, code, function, shared, position.offset);
    if (!locations[count++]) return 0;
    position = v8_position_unpack(call);
  }
  locations[count] = locate_position(heap, code, code->function, 0, position.offset);
  return locations[count] ? count + 1 : 0;
}

const struct v8_site *v8_code_find_site(struct v8_heap *heap, struct v8_code *code,
                                        uint64_t address, const struct v8_identity *identity) {
  uint64_t offset = address - code->start;
  struct v8_site *site = hash_map_get(&code->sites, offset);
  if (site) return site;
  uint32_t locations[MAX_INLINED_DEPTH + 1], count = 0;
  if (code->kind == V8_CODE_OPTIMIZED) {
    count = locate_optimized(heap, code, offset, locations);
  } else if (identity) {
    locations[0] = locate_baseline(heap, code, offset, identity);
    count = locations[0] != 0;
  }
  size_t bytes = sizeof *site + count * sizeof *locations;
  site = count && heap->bytes <= 2 * V8_MAX_HEAP_BYTES ? malloc(bytes) : NULL;
  if (!site || !hash_map_put(&code->sites, offset, site)) return free(site), NULL;
  site->count = count;
  memcpy(site->locations, locations, count * sizeof *locations);
  count_bytes(heap, code, bytes + 2 * sizeof(struct hash_map_slot));
  return site;
}

// An expression's data has its source and, among its first fields, its code or that code's wrapper.
// Before Node 24 the data is an array, to which the expression points.
static uint64_t find_regexp_source(struct v8_heap *heap, const struct v8_code *code,
                                   uint64_t object) {
  enum { REGEXP_DATA = 24, ARRAY_SOURCE = 24, DATA_SOURCE = 16, FIELDS_END = 64, WRAPPER = 24 };
  bool is_array = heap->layout.major < V8_FIRST_WITH_REGEXP_DATA;
  uint64_t data = v8_heap_expect(heap, object, heap->layout.regexp_type);
  if (is_array) data = v8_heap_field(heap, data, REGEXP_DATA);
  uint64_t wrapper = v8_heap_field(heap, code->object, WRAPPER);
  bool has_wrapper = heap->layout.code_positions != WRAPPER;
  for (uint64_t offset = V8_ARRAY_DATA; offset < FIELDS_END; offset += 8) {
    uint64_t field = v8_heap_field(heap, data, offset);
    if (field == code->object || (has_wrapper && field == wrapper))
      return v8_heap_field(heap, data, is_array ? ARRAY_SOURCE : DATA_SOURCE);
  }
  return 0;
}

// Another expression's code may have the same size and addresses, so each batch reads the source.
uint32_t v8_code_name_regexp(struct v8_heap *heap, struct v8_code *code, uint64_t object) {
  enum { MAX_SHOWN_BYTES = 200 };
  struct module_context *context = v8_heap_context(heap);
  if (!object || (code->label && code->named_in_batch == context->batch)) return code->label;
  code->named_in_batch = context->batch;
  heap->memory.failed = false;
  uint64_t source = find_regexp_source(heap, code, object);
  AUTO_FREE char *pattern = source ? v8_heap_read_name(heap, source) : NULL;
  if (!pattern || heap->memory.failed) return code->label;
  uint64_t hash = hash_bytes(pattern, strlen(pattern));
  if (code->label && hash == code->pattern_hash) return code->label;
  definitions_retire(&context->definitions, code->label);
  code->pattern_hash = hash;
  AUTO_BUFFER struct buffer text = {0};
  size_t length = MIN(strlen(pattern), MAX_SHOWN_BYTES);
  while ((pattern[length] & 0xc0) == 0x80) length--;
  code->label = source_function_add_label(
      &context->definitions, JIT_MODULE_PATH,
      buffer_format(&text, "RegExp: %.*s", (int)length, pattern), ROLE_COMPILED);
  return code->label;
}

static void drop(struct v8_heap *heap, bool is_all) {
  size_t kept = 0;
  VECTOR_EACH (code, &heap->codes) {
    if (is_all || (*code)->is_gone) {
      destroy(heap, *code);
    } else {
      heap->codes.items[kept++] = *code;
    }
  }
  heap->codes.count = kept;
}

void v8_codes_begin_batch(struct v8_heap *heap) { drop(heap, false); }

void v8_codes_clear(struct v8_heap *heap) {
  drop(heap, true);
  VECTOR_FREE(&heap->codes);
  hash_map_deinit(&heap->pages_without_code);
}
