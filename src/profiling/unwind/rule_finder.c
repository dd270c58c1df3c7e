#include "src/profiling/unwind/rule_finder.h"

#include "src/profiling/jit/jit_code.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/unwind/cfi.h"
#include "src/profiling/unwind/derived_rules.h"

enum {
  MAX_ENTRY_BYTES = 128,     // The code at an entry point, where nothing gives its size.
  MAX_PROLOGUE_BYTES = 512,  // A compiler may put early exits before the prologue.
};

static void set_symbol(struct code_site *site, const struct symbol *symbol) {
  site->symbol = symbol;
  site->name = symbol ? (const char *)image_part(site->image, IMAGE_NAMES) + symbol->name : "";
}

// How many of a table's ranges start at or before the site.
static size_t count_ranges(const struct code_site *site, enum image_part part,
                           struct range_index *index) {
  enum { LEAST_RULES = 128 };
  const struct rule_cache *rules = site->view->module->rules;
  const void *ranges = image_part(site->image, part);
  size_t count = site->image->parts[part].size / sizeof(struct address_range);
  if (!index->counts && rules[0].count + rules[1].count >= LEAST_RULES)
    range_index_init(index, ranges, count);
  return range_index_count_up_to(index, ranges, count, site->address);
}

// Returns the last symbol that starts at or before the site, whatever its size, or null.
static const struct symbol *look_up(struct code_site *site) {
  struct module *module = site->view->module;
  const struct symbol *symbols = image_part(site->image, IMAGE_SYMBOLS);
  size_t fdes_before = count_ranges(site, IMAGE_EH_FDES, &module->fde_index),
         symbols_before = count_ranges(site, IMAGE_SYMBOLS, &module->symbol_index);
  site->fde =
      ranges_find_among_last(image_part(site->image, IMAGE_EH_FDES), fdes_before, site->address)
          ?: image_find(site->image, IMAGE_DEBUG_FDES, site->address);
  set_symbol(site, ranges_find_among_last(symbols, symbols_before, site->address));
  return symbols_before ? &symbols[symbols_before - 1] : NULL;
}

static bool is_at_entry(const struct code_site *site) {
  uint64_t entry = site->image->entry;
  // The entry point of the 32-bit vDSO is where system calls are made.
  if (!entry || site->address < entry || site->view->mapping->kind == MAPPING_VDSO) return false;
  if (site->fde) return site->fde->start == entry;
  if (site->symbol && site->symbol->start == entry) return true;
  if (site->address - entry >= MAX_ENTRY_BYTES || image_find_fde(site->image, entry)) return false;
  // The loader's entry runs on into a label of its own.
  if (site->symbol) return !strcmp(site->name, "_dl_start_user");
  struct derived_row row = derived_rules_find(site->view, site->address);
  return row.function_start <= entry || !rule_is_derived(row.rule);
}

enum prologue rule_finder_scan(const struct module_view *view, uint64_t start, uint64_t pc) {
  uint8_t code[MAX_PROLOGUE_BYTES];
  size_t size = MIN(pc - start, sizeof code);
  return module_read_code(view, start, code, size)
             ? cpu_scan_prologue(code, size, view->module->image->is_32_bit)
             : PROLOGUE_OTHER;
}

// Only the code nearby speaks for a frame pointer that comes from the deriver.
static struct rule as_guess(struct rule rule) {
  if (rule.kind == RULE_FRAME_POINTER) rule.kind = RULE_MAYBE_FRAME_POINTER;
  return rule;
}

static struct rule rule_without_cfi(struct runtime_reader *readers, const struct code_site *site) {
  struct rule rule = {.kind = RULE_FRAME_POINTER};
  struct code_window code;
  READERS_WITH (reader, readers, find_rule_without_cfi)
    if (reader->operations->find_rule_without_cfi(site, &rule)) return rule;
  if (!site->is_return && module_read_window(site->view, site->pc, &code) &&
      ((cpu_rule_for_landing(&code, &rule) && rule.kind == RULE_SIGNAL_RETURN) ||
       cpu_rule_for_instruction(&code, &rule))) {
    return rule;
  }
  rule = derived_rules_find(site->view, site->address).rule;
  if (rule_is_derived(rule) || rule.kind == RULE_UNREADABLE_FILE) return rule;
  if (!site->symbol && site->is_return) return as_guess(rule);
  if (!site->symbol) {
    return (struct rule){
        .kind = RULE_UNKNOWN_LEAF,
        .fp_words = rule.kind == RULE_FRAME_POINTER ? RULE_FP_UNCHANGED : RULE_FP_LOST};
  }
  if (strstr(site->name, ".cold")) return as_guess(rule);  // The prologue is elsewhere.
  uint64_t start =
      site->pc - (site->address - site->symbol->start) - site->is_return * cpu.call_bytes;
  enum prologue prologue = rule_finder_scan(site->view, start, site->pc);
  // A running function may have left its frame again.
  if (prologue == PROLOGUE_FRAME_POINTER)
    return (struct rule){.kind = site->is_return ? RULE_FRAME_POINTER : RULE_MAYBE_FRAME_POINTER};
  // The frame pointer is some outer function's, and following it would skip callers.
  rule.kind = prologue == PROLOGUE_NONE && !site->is_return ? RULE_NO_FRAME : RULE_NO_DATA;
  return rule;
}

// A frame whose return address follows no call is at that address itself.
static void move_to_landing(struct code_site *site) {
  site->address += cpu.call_bytes;
  look_up(site);
}

// A return address that starts a function may have been planted there, and follows no call.
static bool find_landing(struct code_site *site, struct rule *rule) {
  uint64_t landing = site->address + cpu.call_bytes;
  struct code_window code;
  if (!site->is_return || (site->fde && landing - site->fde->start < site->fde->size) ||
      !module_read_window(site->view, site->pc, &code) || !cpu_rule_for_landing(&code, rule)) {
    return false;
  }
  move_to_landing(site);
  return true;
}

// Faulty CFI can lead to a pointer to code, from which the walk would find its way back to the
// root. Reading code is slow, so it is read only where the stack is not aligned as the ABI asks of
// a call.
static bool is_false_return(const struct code_site *site, struct rule rule) {
  struct code_window code;
  int64_t distance;
  return site->is_return && rule.kind == RULE_FROM_SP && rule.base_offset % 16 &&
         module_read_window(site->view, site->pc, &code) &&
         cpu_call_before(&code, &distance) == CALL_NONE;
}

static struct rule rule_from_frame_size(const struct frame_size *row) {
  if (row->kind == FRAME_SIZE_PLAIN) return cpu_rule_after_pushing(row->pushed_bytes, false);
  return (struct rule){.kind = row->kind == FRAME_SIZE_ROOT ? RULE_ROOT : RULE_BY_RUNTIME};
}

// For a running function whose CFI may be true only of its body. There the CFI stays, since its
// step is faster and knows all registers.
static struct rule correct_by_instructions(const struct code_site *site, struct rule told) {
  struct rule derived = derived_rules_find(site->view, site->address).rule;
  if (derived.kind == RULE_UNREADABLE_FILE) return derived;
  if (!rule_is_derived(derived)) return (struct rule){.kind = RULE_NO_DATA};
  bool is_by_fp = derived.kind == RULE_DERIVED_FROM_FP;
  // While a frame pointer is set up, the frame is there, however the CFI finds it.
  bool is_in_body = told.kind == RULE_FROM_SP && is_by_fp;
  bool has_same_base = told.kind != RULE_GENERAL && is_by_fp == (told.kind == RULE_FROM_FP) &&
                       derived.base_offset == told.base_offset;
  return is_in_body || has_same_base ? told : derived;
}

static struct rule rule_at(struct runtime_reader *readers, struct code_site *site) {
  struct rule rule = {.kind = RULE_ROOT};
  const struct frame_size *row = image_find(site->image, IMAGE_FRAME_SIZES, site->address);
  if (row) return rule_from_frame_size(row);
  READERS_WITH (reader, readers, is_root)
    if (reader->operations->is_root(site)) return rule;
  if (is_at_entry(site) || find_landing(site, &rule)) return rule;
  if (site->is_return &&
      runtime_reader_is_landing(readers, site->image, site->address + cpu.call_bytes))
    move_to_landing(site);
  if (!site->fde) return rule_without_cfi(readers, site);
  rule = cfi_rule_in(site->view->module, site->fde, site->address);
  if (cpu.return_slot != REGISTER_PC && !site->is_return && rule.kind != RULE_ROOT &&
      cfi_lacks_epilogues(site->view->module, site->fde))
    return correct_by_instructions(site, rule);
  // The CFI of a handler's way back covers the byte before it, but its symbol may not.
  if (site->is_return && rule.kind == RULE_GENERAL &&
      cfi_is_signal_frame(site->view->module, site->address)) {
    move_to_landing(site);
  }
  return is_false_return(site, rule) ? (struct rule){.kind = RULE_BAD_DATA} : rule;
}

// Assembly often gives its symbols no size, as musl does for memcpy. The function that its
// instructions show to start at such a symbol gets the name.
static void find_function_start(struct code_site *site, const struct symbol *nearest) {
  site->function_start =
      site->fde ? site->fde->start : derived_rules_find(site->view, site->address).function_start;
  if (nearest && !nearest->size && site->function_start && nearest->start == site->function_start)
    set_symbol(site, nearest);
}

static uint32_t locate(struct runtime_reader *readers, const struct code_site *site) {
  struct module *module = site->view->module;
  struct module_context *context = site->view->context;
  struct location_definition location = {.module = module->id, .address = site->address};
  const struct runtime_reader *reader =
      site->image ? runtime_reader_find(readers, site->image->runtime.runtime) : NULL;
  if (reader && reader->operations->find_role) location.role = reader->operations->find_role(site);
  if (reader && site->fde) location.function_start = site->fde->start;
  if (site->image && site->symbol) {
    location.name = hash_map_get_id(&module->names, site->symbol->start);
    if (!location.name) {
      uint32_t name =
          definitions_add_name(&context->definitions, demangle(site->name, &context->scratch));
      location.name =
          definitions_keep_id(&context->definitions, &module->names, site->symbol->start, name);
    }
  } else if (site->function_start) {
    location.function_offset_plus_one = site->address - site->function_start + 1;
  }
  return definitions_add_location(&context->definitions, location);
}

static struct rule rule_in_jit(struct runtime_reader *readers, const struct module_view *view,
                               struct jit_frame frame, uint64_t pc, bool is_return) {
  const struct named_range *function = frame.function;
  struct rule rule = {.kind = RULE_FRAME_POINTER};
  READERS_WITH (reader, function ? readers : NULL, find_rule_in_jit)
    if (reader->operations->find_rule_in_jit(function, pc, &rule)) return rule;
  if (!function || !view->context->uses_runtimes)
    return (struct rule){.kind = RULE_UNKNOWN_JIT_FRAME};
  struct module_view owner = {view->context, frame.module, .space = view->space};
  return derived_rules_find_in_named(&owner, function, pc - is_return * cpu.call_bytes);
}

struct rule rule_finder_find(struct runtime_reader *readers, const struct module_view *view,
                             uint64_t pc, bool is_return) {
  struct module *module = view->module;
  if (module->jit) {
    struct jit_frame frame = jit_code_find(view, pc - (is_return ? cpu.call_bytes : 0));
    struct rule rule = rule_in_jit(readers, view, frame, pc, is_return);
    rule.location = frame.location;
    return rule;
  }
  struct rule_cache *rules = &module->rules[is_return];
  if (!rule_cache_reserve(rules)) return (struct rule){0};
  uint64_t offset = module_offset_of(view, pc);
  struct code_site site = {
      view,      module->image, pc, is_return, .address = offset - is_return * cpu.call_bytes,
      .name = ""};
  struct rule rule = {.kind = module->image ? RULE_NO_DATA : RULE_UNREADABLE_FILE};
  if (module_address_of(module, site.address, &site.address)) {
    const struct symbol *nearest = look_up(&site);
    rule = rule_at(readers, &site);
    set_symbol(&site, image_find(site.image, IMAGE_STUBS, site.address) ?: site.symbol);
    if (!site.symbol) find_function_start(&site, nearest);
  }
  rule.key = rule_key(offset);
  rule.location = locate(readers, &site);
  if (rule.location) {
    *rule_cache_slot(rules, rule.key) = rule;
    rules->count++;
  }
  return rule;
}
