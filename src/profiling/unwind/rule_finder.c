#include "src/profiling/unwind/rule_finder.h"

#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/unwind/cfi.h"
#include "src/profiling/unwind/derived_rules.h"
#include "src/profiling/unwind/runtime_code.h"

enum {
  MAX_ENTRY_BYTES = 128,     // The code at an entry point, where nothing gives its size.
  MAX_PROLOGUE_BYTES = 512,  // A compiler may put early exits before the prologue.
};

struct site {
  const struct module_view *view;
  const struct image *image;
  uint64_t pc;
  bool is_return;
  uint64_t address;  // In the file's terms, and for a return address inside the call.
  const struct fde_range *fde;
  const struct symbol *symbol;
  uint64_t function_start;  // For code with no symbol. Zero if unknown.
};

static const char *name_of(const struct site *site) {
  return (const char *)image_part(site->image, IMAGE_NAMES) + site->symbol->name;
}

static void look_up(struct site *site) {
  site->fde = cfi_find_function(site->view->module, site->address);
  site->symbol = image_find(site->image, IMAGE_SYMBOLS, site->address);
}

static bool is_at_entry(const struct site *site) {
  uint64_t entry = site->image->entry;
  // The entry point of the 32-bit vDSO is where system calls are made.
  if (!entry || site->address < entry || site->view->mapping->kind == MAPPING_VDSO) return false;
  if (site->fde) return site->fde->start == entry;
  if (site->symbol && site->symbol->start == entry) return true;
  if (site->address - entry >= MAX_ENTRY_BYTES || cfi_find_function(site->view->module, entry))
    return false;
  // The loader's entry runs on into a label of its own.
  if (site->symbol) return !strcmp(name_of(site), "_dl_start_user");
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

// V8's builtins run in the frames of generated code. One makes the frame of the function that has
// called it, which until then has none either.
static struct rule rule_in_builtin(const struct site *site) {
  const struct symbol *symbol = site->symbol;
  if (site->is_return) return (struct rule){.kind = RULE_FRAME_POINTER};
  struct rule rule = derived_rules_find_in_jit(site->view, symbol->start | UINT64_C(1) << 62,
                                               symbol->start, symbol->size, site->address);
  if (rule.kind != RULE_FRAME_POINTER && strstr(name_of(site), "BaselineOutOfLinePrologue"))
    rule.kind = RULE_UNKNOWN_CALLER;
  return rule;
}

// Only the code nearby speaks for a frame pointer that comes from the deriver.
static struct rule as_guess(struct rule rule) {
  if (rule.kind == RULE_FRAME_POINTER) rule.kind = RULE_MAYBE_FRAME_POINTER;
  return rule;
}

static struct rule rule_without_cfi(const struct site *site) {
  struct rule rule = {.kind = RULE_FRAME_POINTER};
  struct code_window code;
  if (site->symbol && text_starts_with(name_of(site), "Builtins_")) return rule_in_builtin(site);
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
  if (strstr(name_of(site), ".cold")) return as_guess(rule);  // Its prologue is elsewhere.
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
static void move_to_landing(struct site *site) {
  site->address += cpu.call_bytes;
  look_up(site);
}

// A return address that starts a function may have been planted there, and follows no call.
static bool find_landing(struct site *site, struct rule *rule) {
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
static bool is_false_return(const struct site *site, struct rule rule) {
  struct code_window code;
  int64_t distance;
  return site->is_return && rule.kind == RULE_FROM_SP && rule.base_offset % 16 &&
         module_read_window(site->view, site->pc, &code) &&
         cpu_call_before(&code, &distance) == CALL_NONE;
}

// A symbol table adds a suffix to the names of Go's assembly, which Go's own table does not.
static bool is_go_function(const struct site *site, const char *name) {
  if (!site->symbol || !text_starts_with(name_of(site), name)) return false;
  const char *rest = name_of(site) + strlen(name);
  return !*rest || !strcmp(rest, ".abi0");
}

static struct rule rule_for_go(const struct site *site, const struct go_row *row) {
  if (!row->is_root) return cpu_rule_after_pushing(row->pushed_bytes, false);
  bool has_switched = site->is_return && is_go_function(site, "runtime.systemstack");
  return (struct rule){.kind = has_switched ? RULE_GO_SYSTEM_STACK : RULE_ROOT};
}

bool rule_finder_find_go(const struct module_view *view, uint64_t pc, const char *name,
                         struct rule *rule) {
  struct site site = {view, view->module->image, .pc = pc};
  if (!module_address_of(view->module, module_offset_of(view, pc), &site.address)) return false;
  site.symbol = image_find(site.image, IMAGE_SYMBOLS, site.address);
  const struct go_row *row = image_find(site.image, IMAGE_GO_ROWS, site.address);
  if (row) *rule = rule_for_go(&site, row);
  return row && is_go_function(&site, name);
}

// For a running function whose CFI may be true only of its body. There the CFI stays, since its
// step is faster and knows all registers.
static struct rule correct_by_instructions(const struct site *site, struct rule told) {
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

static struct rule rule_at(struct site *site) {
  struct rule rule = {.kind = RULE_ROOT};
  const struct go_row *row = image_find(site->image, IMAGE_GO_ROWS, site->address);
  if (row) return rule_for_go(site, row);
  if (is_at_entry(site) || find_landing(site, &rule)) return rule;
  if (!site->fde) return rule_without_cfi(site);
  rule = cfi_rule(site->view->module, site->address);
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
static void find_function_start(struct site *site) {
  site->function_start =
      site->fde ? site->fde->start : derived_rules_find(site->view, site->address).function_start;
  const struct symbol *symbols = image_part(site->image, IMAGE_SYMBOLS);
  size_t count = site->image->parts[IMAGE_SYMBOLS].size / sizeof *symbols;
  size_t before = ranges_count_up_to(symbols, count, site->address);
  if (before && !symbols[before - 1].size && site->function_start &&
      symbols[before - 1].start == site->function_start)
    site->symbol = &symbols[before - 1];
}

static uint32_t locate(const struct site *site) {
  struct module *module = site->view->module;
  struct module_context *context = site->view->context;
  struct location_definition location = {.module = module->id, .address = site->address};
  if (site->image && site->image->runtime.kind)
    location.role = runtime_code_role(site->view, site->address, site->symbol ? name_of(site) : "");
  if (site->image && site->symbol) {
    location.name = hash_map_get_id(&module->names, site->symbol->start);
    if (!location.name) {
      uint32_t name =
          definitions_add_name(&context->definitions, demangle(name_of(site), &context->scratch));
      location.name =
          definitions_keep_id(&context->definitions, &module->names, site->symbol->start, name);
    }
  } else if (site->function_start) {
    location.function_offset_plus_one = site->address - site->function_start + 1;
  }
  return definitions_add_location(&context->definitions, location);
}

struct rule rule_finder_add(const struct module_view *view, uint64_t pc, bool is_return) {
  struct module *module = view->module;
  if (!rule_cache_reserve(&module->rules)) return (struct rule){0};
  uint64_t offset = module_offset_of(view, pc);
  struct site site = {view, module->image, pc, is_return,
                      .address = offset - is_return * cpu.call_bytes};
  struct rule rule = {.kind = module->image ? RULE_NO_DATA : RULE_UNREADABLE_FILE};
  if (module_address_of(module, site.address, &site.address)) {
    look_up(&site);
    rule = rule_at(&site);
    site.symbol = image_find(site.image, IMAGE_STUBS, site.address) ?: site.symbol;
    if (!site.symbol) find_function_start(&site);
  }
  rule.key = rule_key(offset, is_return);
  rule.location = locate(&site);
  if (rule.location) {
    *rule_cache_slot(&module->rules, rule.key) = rule;
    module->rules.count++;
  }
  return rule;
}
