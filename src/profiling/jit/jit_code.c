#include "src/profiling/jit/jit_code.h"

#include "src/base/clock.h"
#include "src/profiling/jit/jit_reader.h"
#include "src/profiling/jit/moved_code.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/symbols/demangle.h"

// A heap sample has no time. We take it to be no older than this.
#define MAX_UNTIMED_AGE_NS (5 * NS_PER_S)
// How far a line that was written just before a fork may seem to lie after it.
#define FORK_SLACK_NS (25 * NS_PER_MS)

// A function's ids are its locations, by address, and under these keys its name and its one
// location as a function of a language or a runtime.
enum { NAME_KEY, SPLIT_KEY };

uint64_t jit_code_key_of(const struct named_range *function) {
  return function->whole.code_offset ? function->whole.code_offset << 1 | 1 : (uintptr_t)function;
}

static void on_forget(struct jit_history *history, struct named_range *function) {
  struct jit_code *jit = CONTAINER_OF(history, struct jit_code, history);
  definitions_retire_all(&jit->context->definitions, &function->ids);
  module_forget_derived(jit->module, jit_code_key_of(function));
}

static void on_forget_dumped(struct jit_history *history, struct named_range *function) {
  on_forget(&CONTAINER_OF(history, struct jit_code, dump.history)->history, function);
}

static struct module *create(struct module_context *context) {
  struct module *module = calloc(1, sizeof *module);
  struct jit_code *jit = calloc(1, sizeof *jit);
  if (!module || !jit) {
    free(module);
    free(jit);
    return NULL;
  }
  jit->history.on_forget = on_forget;
  jit->dump.history.on_forget = on_forget_dumped;
  jit->context = context;
  jit->module = module;
  module->jit = jit;
  return module;
}

static void destroy(struct jit_code *jit) {
  jit_history_deinit(&jit->history);
  jit_history_deinit(&jit->dump.history);
  definitions_retire_all(&jit->context->definitions, &jit->pending_locations);
  definitions_retire(&jit->context->definitions, jit->pending_id);
  VECTOR_FREE(&jit->early_ancestors);
  moved_code_deinit(&jit->moved);
  free(jit);
}

static size_t memory_bytes(const struct jit_code *jit) {
  return jit->history.present.bytes + jit->history.former_bytes + jit->moved.bytes +
         jit->dump.history.present.bytes + jit->dump.history.former_bytes +
         jit->pending_locations.count * BYTES_PER_RULE;
}

const struct jit_operations jit_code_operations = {create, destroy, memory_bytes};

void jit_code_look_early(struct module_cache *cache, const struct address_space *space) {
  const struct module *module = module_cache_find_generated(cache, &space->owner);
  if (!module) return;
  jit_reader_catch_up(module->jit, &space->owner, UINT64_MAX);
  moved_code_look_early(cache, &module->jit->moved, space);
}

bool jit_code_lacks_names(struct module_cache *cache, const struct address_space *space) {
  const struct module *module = module_cache_find_generated(cache, &space->owner);
  return module && jit_reader_catch_up(module->jit, &space->owner, UINT64_MAX) &&
         !module->jit->history.read_bytes && !jit_reader_find_dump(space);
}

// We look for their maps in the root of their descendant, so each root has its own view of them.
static void seek_early_ancestors(struct jit_code *jit, const struct space_owner *oldest) {
  struct file_request request;
  struct file_reply reply;
  jit->has_sought_ancestors = true;
  file_request_init(&request, FILE_FIND_ANCESTORS, oldest, NULL);
  AUTO_CLOSE int fd UNUSED =
      module_ask(&(struct module_view){.context = jit->context}, &request, &reply);
  for (size_t i = 0; reply.status == FILE_OK && i < MIN(reply.count, MAX_CODE_ANCESTORS); i++) {
    struct ancestor ancestor;
    memcpy(&ancestor, reply.code + i * sizeof ancestor, sizeof ancestor);
    ancestor.owner.serial ^= (uintptr_t)oldest->root;
    if (!VECTOR_PUSH(&jit->early_ancestors, ancestor)) return;
  }
}

// Generation zero is the parent. False if there is none so far back.
static bool find_ancestor(const struct module_view *view, size_t generation,
                          struct ancestor *found) {
  const struct ancestry *seen = view->space->ancestry;
  size_t seen_count = seen ? seen->count : 0;
  if (generation < seen_count) {
    *found = seen->items[generation];
    return true;
  }
  struct jit_code *jit = view->module->jit;
  const struct space_owner *oldest =
      seen ? &seen->items[seen_count - 1].owner : &view->space->owner;
  if (!jit->has_sought_ancestors) seek_early_ancestors(jit, oldest);
  if (generation - seen_count >= jit->early_ancestors.count) return false;
  *found = jit->early_ancestors.items[generation - seen_count];
  found->owner.root = oldest->root;
  return true;
}

// What an address was, and whose map says so.
struct naming {
  struct jit_finding finding;
  struct module *module;
};

// A line that may be from after the fork could be for other code than the child's. It counts if it
// was written at about that moment. It also counts for a child that keeps a map of its own: what
// such a child runs without naming it, its ancestor had named before.
static bool is_inherited(const struct jit_code *child, const struct ancestor *ancestor,
                         const struct named_range *function) {
  return child->history.read_bytes ||
         function->named_at.latest_ns <= ancestor->forked_at.latest_ns + FORK_SLACK_NS;
}

// Goes back through the ancestors until one of the family had surely named the address.
static void add_inherited_names(const struct module_view *view, uint64_t address,
                                struct naming *naming) {
  struct module_cache *cache = CONTAINER_OF(view->context, struct module_cache, context);
  struct jit_finding *finding = &naming->finding;
  struct ancestor ancestor;
  for (size_t generation = 0;
       !finding->is_sure && !finding->is_ambiguous && find_ancestor(view, generation, &ancestor);
       generation++) {
    struct module *module = module_cache_find_generated(cache, &ancestor.owner);
    if (!module || !jit_reader_catch_up(module->jit, &ancestor.owner, ancestor.forked_at.latest_ns))
      return;
    struct jit_finding older = jit_history_find(&module->jit->history, address, ancestor.forked_at);
    if (older.is_ambiguous || (older.function && finding->function &&
                               strcmp(older.function->name, finding->function->name) != 0)) {
      *finding = (struct jit_finding){.is_ambiguous = true};
    } else if (older.function &&
               (older.is_sure || is_inherited(view->module->jit, &ancestor, older.function))) {
      *naming = (struct naming){older, module};
    } else if (older.function) {
      return;
    }
  }
}

static struct naming find_name(const struct module_view *view, uint64_t address) {
  struct jit_code *jit = view->module->jit;
  struct naming naming = {.module = view->module};
  struct time_bounds moment = {view->context->sampled_at_ns, view->context->sampled_at_ns};
  if (!jit_reader_catch_up(jit, &view->space->owner, moment.latest_ns ?: UINT64_MAX)) {
    naming.finding.may_be_named_later = !jit->history.forgotten_until_ns;
    return naming;
  }
  if (!moment.latest_ns)
    moment = (struct time_bounds){jit->read_at_ns - MAX_UNTIMED_AGE_NS, UINT64_MAX};
  naming.finding = jit_history_find(&jit->history, address, moment);
  add_inherited_names(view, address, &naming);
  return naming;
}

// What a runtime still holds back may name the address otherwise, so then the stop must tell.
static struct naming find_name_anywhere(const struct module_view *view, uint64_t address) {
  struct jit_code *jit = view->module->jit;
  const struct jit_dump_code *dump = &jit->dump;
  uint64_t time_ns = view->context->sampled_at_ns;
  if (!view->context->uses_runtimes || !time_ns) return find_name(view, address);
  jit_reader_catch_up_dump(jit, view->space);
  bool is_known = time_ns < dump->known_until_ns;
  struct naming naming = {.module = view->module};
  if (is_known)
    naming.finding =
        jit_history_find(&dump->history, address, (struct time_bounds){time_ns, time_ns});
  if (naming.finding.function) return naming;
  bool is_ambiguous = naming.finding.is_ambiguous;
  naming = find_name(view, address);
  if (is_known) naming.finding.may_be_named_later &= !is_ambiguous && jit->history.read_bytes;
  return naming;
}

// Zero for a name that says nothing of a language or a runtime.
static uint32_t locate_split(struct module_context *context, struct named_range *function) {
  uint32_t id = hash_map_get_id(&function->ids, SPLIT_KEY);
  if (id || (!strchr(function->name, ':') && !strchr(function->name, '\t'))) return id;
  AUTO_FREE char *copy = strdup(function->name);
  AUTO_BUFFER struct buffer parts = {0};
  struct jit_name name = copy ? context->split_jit_name(copy, &parts) : (struct jit_name){0};
  if (!name.role) return 0;
  struct definition_writer *definitions = &context->definitions;
  struct source_function source =
      source_function_define(definitions, demangle(name.function, &context->scratch), name.file);
  id = source_function_add_location(&source, definitions, name.line, name.role);
  source_function_retire(&source, definitions);
  return definitions_keep_id(definitions, &function->ids, SPLIT_KEY, id);
}

static uint32_t locate(struct module_context *context, struct hash_map *ids, uint32_t module,
                       const struct named_range *function, uint64_t address) {
  struct definition_writer *definitions = &context->definitions;
  uint32_t id = hash_map_get_id(ids, address);
  if (id || !module) return id;
  uint32_t name = function ? hash_map_get_id(ids, NAME_KEY) : 0;
  if (function && !name) {
    const char *text = demangle(function->name, &context->scratch);
    name = definitions_keep_id(definitions, ids, NAME_KEY, definitions_add_name(definitions, text));
  }
  id = definitions_add_location(definitions,
                                (struct location_definition){module, name, .address = address});
  return definitions_keep_id(definitions, ids, address, id);
}

// A name from the look-up at the stop goes to every frame with that address in that mapping. So the
// frames that may get one have a mapping of their own.
static uint32_t locate_pending(const struct module_view *view, uint64_t address) {
  struct jit_code *jit = view->module->jit;
  if (!jit->pending_id) {
    struct module_definition module = {
        .build_id = module_cache_generated_build_id(&view->space->owner),
        .lookup_source = LOOKUP_JIT_MAP,
        .space = view->space,
        .mapping = view->context->uses_runtimes ? jit_reader_find_dump(view->space) : NULL};
    module.build_id.bytes[module.build_id.size - 1] ^= 0x80;
    jit->pending_id = definitions_add_module(&view->context->definitions, JIT_MODULE_PATH, &module);
  }
  return locate(view->context, &jit->pending_locations, jit->pending_id, NULL, address);
}

struct jit_frame jit_code_find(const struct module_view *view, uint64_t address) {
  struct module_context *context = view->context;
  struct naming naming = find_name_anywhere(view, address);
  struct named_range *function = naming.finding.function;
  uint32_t location;
  if (function) {
    location = (context->uses_runtimes ? locate_split(context, function) : 0)
                   ?: locate(context, &function->ids, naming.module->id, function, address);
  } else if (naming.finding.may_be_named_later) {
    location = locate_pending(view, address);
  } else {
    location = locate(context, &view->module->names, view->module->id, NULL, address);
  }
  return (struct jit_frame){location, function, naming.module};
}
