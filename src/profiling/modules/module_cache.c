#include "src/profiling/modules/module_cache.h"

#include <stdio.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/text.h"

#define RETRY_NS NS_PER_S
#define FILE_IDLE_NS (120 * NS_PER_S)
#define JIT_IDLE_NS (10 * NS_PER_S)  // By then the process has probably ended.
enum {
  MAX_REMEMBERED_FAILURES = 4096,
  REST_PER_BAD_LOAD = 100,  // So a file that is truly bad takes a hundredth of our time.
};

// Two things can pass the memory budget: what one batch loads, since nothing is evicted during a
// batch, and files in use that are each larger than the budget. Each stops once it has passed this
// multiple of the budget.
enum { MAX_BUDGETS = 2 };

struct binding {
  struct module *module;
  uint64_t checked_at_ns;  // A mapping made later may be of a rewritten file.
};

// The kinds of key that share the map of modules.
enum key_kind { KEY_FILE, KEY_UNREADABLE, KEY_JIT, KEY_VDSO };

static uint64_t key_of(enum key_kind kind, uint64_t value) { return hash_mix(value) << 2 | kind; }

static bool has_loaded_too_much(const struct module_cache *cache) {
  return cache->context.loaded_bytes > MAX_BUDGETS * cache->budget_bytes;
}

static void report(struct module_cache *cache, const char *path, const struct file_request *request,
                   const struct file_reply *reply) {
  uint64_t hash = hash_bytes(path, strlen(path));
  if (hash_map_get(&cache->reported, hash) || cache->reported.count > MAX_REMEMBERED_FAILURES)
    return;
  hash_map_put(&cache->reported, hash, cache);
  AUTO_FREE char *text = text_for_terminal(path);
  const char *lack = request->key.is_run_only ? "no names from" : "no inline frames from";
  log_line("%s %s: %s", reply->status == FILE_OK ? lack : "cannot read", text ? text : "a file",
           reply->problem);
}

// Takes over the module.
static struct module *add(struct module_cache *cache, uint64_t key, struct module *module,
                          const char *path, struct module_definition definitions) {
  module->id = definitions_add_module(&cache->context.definitions, path, &definitions);
  cache->has_grown = true;
  if (module->id && module_reserve_rules(module) && hash_map_put(&cache->modules, key, module)) {
    return module;
  }
  module_destroy(module, &cache->context);
  return NULL;
}

struct build_id module_cache_generated_build_id(const struct space_owner *owner) {
  uint64_t process[] = {owner->pid, owner->started_at_ns};
  struct build_id id = {.size = sizeof process};
  memcpy(id.bytes, process, sizeof process);
  return id;
}

struct module *module_cache_find_generated(struct module_cache *cache,
                                           const struct space_owner *owner) {
  uint64_t key = key_of(KEY_JIT, owner->serial);
  struct module *module = hash_map_get(&cache->modules, key);
  if (!module && (module = cache->context.jit_operations->create(&cache->context))) {
    module = add(cache, key, module, JIT_MODULE_PATH,
                 (struct module_definition){.build_id = module_cache_generated_build_id(owner)});
  }
  if (!module) return NULL;
  module->used_at_ns = cache->context.now_ns;
  module->is_over_budget = has_loaded_too_much(cache);
  return module;
}

// Such a module's frames have a path and a file offset, and nothing more.
static struct module *find_unreadable(struct module_cache *cache, const char *path) {
  uint64_t key = key_of(KEY_UNREADABLE, hash_bytes(path, strlen(path)));
  struct module *module = hash_map_get(&cache->modules, key);
  if (module) return module;
  module = calloc(1, sizeof *module);
  return module ? add(cache, key, module, path, (struct module_definition){0}) : NULL;
}

// A file that is bad gives a module without an image, so that it is not read again soon.
static struct module *load(struct module_cache *cache, uint64_t key, struct file_request *request,
                           const struct module_view *view, struct file_reply *reply) {
  struct module *module = hash_map_get(&cache->modules, key);
  if (module) return module;
  if (has_loaded_too_much(cache)) {
    file_reply_fail(reply, FILE_MISSING, "too many large files came at once");
    return NULL;
  }
  request->operation = FILE_LOAD_IMAGE;
  snprintf(request->symbol_folders, sizeof request->symbol_folders, "%s",
           cache->context.symbol_folders);
  uint64_t began_at_ns = clock_ns(CLOCK_MONOTONIC);
  AUTO_CLOSE int image = module_ask(view, request, reply);
  const char *path = view->mapping->file ? view->mapping->file->path : "[vdso]";
  if (*reply->problem && !text_starts_with(path, "/memfd:")) report(cache, path, request, reply);
  if (reply->status != FILE_OK && reply->status != FILE_BAD) return NULL;
  module = calloc(1, sizeof *module);
  if (!module) return NULL;
  module->key = request->key;
  struct module_definition definitions = {
      .key = request->key, .space = view->space, .mapping = view->mapping};
  if (view->mapping->file && view->mapping->file->is_for_moved_code) {
    definitions.mapping = NULL;
    definitions.moved_file = view->mapping->file->identity;
  }
  if (image >= 0 && module_attach_image(module, image)) {
    cache->context.loaded_bytes += module->image_bytes;
    definitions.build_id = module->image->build_id;
    definitions.code = image_largest_segment(module->image);
    definitions.lookup_source =
        module->image->has_dwarf && view->mapping->file ? LOOKUP_DWARF : LOOKUP_NOTHING;
  } else {  // A failed read, or a lack of memory, looks the same as a damaged file.
    uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - began_at_ns;
    module->retry_at_ns = cache->context.now_ns + MAX(2 * RETRY_NS, REST_PER_BAD_LOAD * took_ns);
  }
  return add(cache, key, module, path, definitions);
}

// The same file has other names under other symbol folders.
static uint64_t folders_hash(const struct module_cache *cache) {
  const char *folders = cache->context.symbol_folders;
  return *folders ? hash_bytes(folders, strlen(folders)) : 0;
}

static uint64_t binding_key(const struct module_cache *cache, const struct module_view *view,
                            bool is_per_user) {
  const struct space_owner *owner = &view->space->owner;
  uint32_t user[] = {owner->uid, owner->gid, owner->reads_all, owner->is_guess, !owner->inner_pid};
  return view->mapping->file->identity_hash ^ folders_hash(cache) ^
         (is_per_user ? hash_bytes(user, sizeof user) : 0);
}

static struct module *bind_file(struct module_cache *cache, const struct module_view *view) {
  const struct mapped_file *file = view->mapping->file;
  if (back_off_lasts(&cache->missing, file->serial, cache->context.now_ns)) return NULL;
  struct file_request request;
  struct file_reply reply;
  struct binding binding = {.checked_at_ns = MAX(clock_ns(CLOCK_REALTIME), file->mapped_at_ns)};
  file_request_init(&request, FILE_IDENTIFY, &view->space->owner, view->mapping);
  request.in_use_at_ns = MAX(file->mapped_at_ns, cache->context.sampled_at_ns);
  AUTO_CLOSE int fd UNUSED = module_ask(view, &request, &reply);
  uint64_t bound_as = binding_key(cache, view, reply.status == FILE_OK && reply.is_per_user);
  if (reply.status == FILE_OK) {
    request.key = reply.key;
    uint64_t key = key_of(KEY_FILE, hash_bytes(&reply.key, sizeof reply.key) ^ folders_hash(cache));
    binding.module = load(cache, key, &request, view, &reply);
  } else if (*reply.problem) {
    if (!text_starts_with(file->path, "/memfd:")) report(cache, file->path, &request, &reply);
  }
  if (binding.module) {
    hash_map_put_copy(&cache->bindings, bound_as, &binding, sizeof binding);
    return binding.module;
  }
  // Another process may have a better way to the file.
  back_off_begin(&cache->missing, file->serial, cache->context.now_ns + RETRY_NS);
  return NULL;
}

static struct module *find_bound(const struct module_cache *cache, const struct module_view *view,
                                 bool is_per_user) {
  const struct binding *binding =
      hash_map_get(&cache->bindings, binding_key(cache, view, is_per_user));
  bool is_current = binding && view->mapping->file->mapped_at_ns <= binding->checked_at_ns;
  return is_current ? binding->module : NULL;
}

static struct module *find_file(struct module_cache *cache, const struct module_view *view) {
  const struct mapped_file *file = view->mapping->file;
  struct module *module = find_bound(cache, view, false) ?: find_bound(cache, view, true);
  if (!module && cache->context.is_precompiled && cache->context.is_precompiled(file->path))
    return module_cache_find_generated(cache, &view->space->owner);
  module = module ?: bind_file(cache, view);
  if (module && module->image) return module;
  // Some runtimes generate their code into a memory file.
  if (text_starts_with(file->path, "/memfd:"))
    return module_cache_find_generated(cache, &view->space->owner);
  return module ? module : find_unreadable(cache, file->path);
}

// All 64-bit processes have the same vDSO, and all 32-bit ones have another, below 4 GiB.
static struct module *find_vdso(struct module_cache *cache, const struct module_view *view) {
  bool is_32_bit = view->mapping->start <= UINT32_MAX;
  uint64_t key = key_of(KEY_VDSO, is_32_bit);
  struct module *module = hash_map_get(&cache->modules, key);
  if (module) return module;
  struct file_request request;
  struct file_reply reply;
  file_request_init(&request, FILE_LOAD_IMAGE, &view->space->owner, NULL);
  request.is_32_bit_vdso = is_32_bit;
  return load(cache, key, &request, view, &reply) ?: find_unreadable(cache, "[vdso]");
}

struct module *module_cache_find(struct module_cache *cache, const struct address_space *space,
                                 const struct mapping *mapping) {
  struct module_view view = {&cache->context, .space = space, .mapping = mapping};
  struct module *module = mapping->kind == MAPPING_FILE ? find_file(cache, &view)
                          : mapping->kind == MAPPING_VDSO
                              ? find_vdso(cache, &view)
                              : module_cache_find_generated(cache, &space->owner);
  if (module) module->used_at_ns = cache->context.now_ns;
  return module;
}

size_t module_cache_memory_bytes(const struct module_cache *cache) {
  size_t bytes = 0;
  const struct module *module;
  HASH_MAP_EACH (module, &cache->modules) bytes += module_memory_bytes(module, &cache->context);
  return bytes;
}

static bool drop_binding(void *value, void *context UNUSED) {
  if (!((struct binding *)value)->module->is_evicted) return false;
  free(value);
  return true;
}

static bool drop_module(void *value, void *context) {
  if (!((struct module *)value)->is_evicted) return false;
  module_destroy(value, context);
  return true;
}

static int compare_newest_first(const void *left, const void *right) {
  return COMPARE((*(struct module *const *)right)->used_at_ns,
                 (*(struct module *const *)left)->used_at_ns);
}

// A module with no image goes, so that its file is loaded again.
static void retry_if_due(struct module *module, struct module_context *context) {
  if (!module->retry_at_ns || context->now_ns < module->retry_at_ns) return;
  module_forget_failures(module, context);
  module->is_evicted |= !module->image;
}

void module_cache_sweep(struct module_cache *cache) {
  uint64_t now_ns = cache->context.now_ns;
  if (!cache->has_grown && now_ns - cache->swept_at_ns < NS_PER_S) return;
  cache->has_grown = false;
  cache->context.loaded_bytes = 0;
  cache->swept_at_ns = now_ns;
  VECTOR(struct module *) by_age = {0};
  struct module *module;
  HASH_MAP_EACH (module, &cache->modules) module->is_evicted = !VECTOR_PUSH(&by_age, module);
  if (module_cache_memory_bytes(cache) > cache->budget_bytes) {
    VECTOR_SORT(&by_age, compare_newest_first);
  }
  size_t kept_bytes = 0, oversized_bytes = 0;
  VECTOR_EACH (entry, &by_age) {
    module = *entry;
    uint64_t idle_ns = now_ns - module->used_at_ns;
    size_t bytes = module_memory_bytes(module, &cache->context);
    if (bytes > cache->budget_bytes) {  // Evicting it would make it load for every batch.
      module->is_evicted =
          idle_ns > NS_PER_S || oversized_bytes > MAX_BUDGETS * cache->budget_bytes;
      if (!module->is_evicted) oversized_bytes += bytes;
    } else {
      module->is_evicted = kept_bytes + bytes > cache->budget_bytes ||
                           idle_ns > (module->jit ? JIT_IDLE_NS : FILE_IDLE_NS);
      if (!module->is_evicted) kept_bytes += bytes;
    }
  }
  VECTOR_FREE(&by_age);
  HASH_MAP_EACH (module, &cache->modules) retry_if_due(module, &cache->context);
  hash_map_remove_if(&cache->bindings, drop_binding, NULL);
  hash_map_remove_if(&cache->modules, drop_module, &cache->context);
}

void module_cache_clear(struct module_cache *cache) {
  struct module *module;
  HASH_MAP_EACH (module, &cache->modules) module_destroy(module, &cache->context);
  hash_map_deinit(&cache->modules);
  hash_map_free_all(&cache->bindings);
  back_off_clear(&cache->missing);
  back_off_clear(&cache->context.hung);
  hash_map_deinit(&cache->reported);
  buffer_deinit(&cache->context.scratch);
  helper_stop(&cache->context.helper);
  cache->context.must_keep_helper = false;
}
