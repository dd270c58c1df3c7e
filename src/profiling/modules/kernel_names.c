#include "src/profiling/modules/kernel_names.h"

#include "src/base/clock.h"
#include "src/profiling/symbols/demangle.h"

// The kernel does not announce a module's symbols. An unknown address makes us read them all
// again, which takes a tenth of a second, and so is done rarely.
#define REREAD_NS (10 * NS_PER_S)

// Any instruction of the kernel may be sampled, but few addresses are returned to.
enum { MAX_CACHED_ADDRESSES = 4096 };

static const char *find_name(const struct kernel_names *names, uint64_t address) {
  const struct named_range *loaded = range_map_find(&names->loaded, address);
  if (loaded) return loaded->name;
  const struct symbol *symbol =
      ranges_find(names->table.symbols.items, names->table.symbols.count, address);
  return symbol ? (const char *)names->table.names.data + symbol->name : NULL;
}

static void read_table(struct kernel_names *names, uint64_t now_ns) {
  bool is_hidden = names->read_at_ns && !names->table.symbols.count;
  if (is_hidden || (names->read_at_ns && now_ns - names->read_at_ns < REREAD_NS)) return;
  names->read_at_ns = now_ns;
  FILE *text = kallsyms_is_readable() ? fopen("/proc/kallsyms", "re") : NULL;
  if (!text) return;
  kallsyms_deinit(&names->table);
  hash_map_deinit(&names->by_address);
  kallsyms_read(&names->table, text);
  fclose(text);
}

static uint32_t locate_name(struct kernel_names *names, struct module_context *context,
                            const char *name) {
  struct definition_writer *definitions = &context->definitions;
  uint64_t hash = hash_bytes(name, strlen(name));
  uint32_t id = hash_map_get_id(&names->by_name, hash);
  if (id) return id;
  if (!names->module)
    names->module = definitions_add_module(definitions, "kernel", &(struct module_definition){0});
  struct location_definition location = {.module = names->module};
  if (*name) location.name = definitions_add_name(definitions, demangle(name, &context->scratch));
  id = definitions_keep_id(definitions, &names->by_name, hash,
                           definitions_add_location(definitions, location));
  definitions_retire(definitions, location.name);
  return id;
}

uint32_t kernel_names_locate(struct kernel_names *names, struct module_context *context,
                             uint64_t address) {
  uint32_t id = hash_map_get_id(&names->by_address, address);
  if (id) return id;
  if (!find_name(names, address)) read_table(names, context->now_ns);
  const char *name = find_name(names, address);
  id = locate_name(names, context, name ? name : "");
  if (names->by_address.count == MAX_CACHED_ADDRESSES) hash_map_deinit(&names->by_address);
  if (id && name) hash_map_put_id(&names->by_address, address, id);
  return id;
}

void kernel_names_update(struct kernel_names *names, uint64_t start, uint64_t size,
                         const char *name) {
  hash_map_deinit(&names->by_address);
  if (*name) {
    range_map_add(&names->loaded, start, size, name, strlen(name));
  } else {
    range_map_remove(&names->loaded, start, size);
  }
}

void kernel_names_clear(struct kernel_names *names, struct module_context *context) {
  definitions_retire_all(&context->definitions, &names->by_name);
  definitions_retire(&context->definitions, names->module);
  hash_map_deinit(&names->by_address);
  range_map_clear(&names->loaded);
  kallsyms_deinit(&names->table);
  *names = (struct kernel_names){0};
}
