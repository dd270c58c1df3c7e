#include "src/report/export/pprof_mappings.h"

#include <fnmatch.h>

#include "src/base/text.h"

enum { PAGE_BYTES = 4096 };  // pprof takes a mapping with any other alignment for the kernel's.

const char *pprof_mappings_name(const struct profile *profile, uint32_t module) {
  const char *path = profile_module_path(profile, module);
  return !strcmp(path, "/kernel") ? "[kernel]" : path + text_starts_with(path, "/[");
}

static bool may_be_program(const char *path) {
  const char *name = text_last_path_part(path);
  return *path == '/' && fnmatch("*.so", name, 0) && fnmatch("*.so[. ]*", name, 0);
}

// To pprof, a mapping of all addresses says that they are the file's own.
static void cover_everything(struct pprof_mapping *mapping) {
  mapping->start = mapping->offset = 0;
  mapping->limit = UINT64_MAX;
}

static struct pprof_mapping mapping_of(const struct profile *profile, uint32_t module) {
  struct pprof_mapping mapping = {.module = module};
  const struct profile_segment *code = hash_map_get(&profile->segments, module);
  cover_everything(&mapping);
  if (!code || code->offset % PAGE_BYTES != code->address % PAGE_BYTES) return mapping;
  mapping.start = code->address - code->address % PAGE_BYTES;
  mapping.offset = code->offset - code->offset % PAGE_BYTES;
  mapping.limit = roundup(code->address + code->bytes, PAGE_BYTES);
  return mapping;
}

// The list has a place for each module, at its id.
static void add_stack(const struct profile *profile, const struct profile_total *total,
                      uint64_t weight, pprof_mappings *list) {
  size_t depth;
  const uint32_t *stack = profile_stack(profile, total->key.stack, &depth);
  for (size_t i = 0; i < depth; i++) {
    const struct profile_location *location = profile_location(profile, stack[i]);
    struct profile_place place = location->place;
    struct pprof_mapping *mapping = &list->items[place.module];
    if (!mapping->module) *mapping = mapping_of(profile, place.module);
    if (place.address < mapping->start || place.address >= mapping->limit)
      cover_everything(mapping);
    if (!mapping->has_lines) {
      const struct profile_lines *lines = profile_lines_at(profile, place);
      mapping->has_lines = lines ? lines->items->file : location->file;
    }
    if (weight && !location->file && may_be_program(pprof_mappings_name(profile, place.module))) {
      mapping->weight_as_program += weight;
      weight = 0;
    }
  }
}

static int compare_programs_first(const void *left, const void *right) {
  const struct pprof_mapping *a = left, *b = right;
  return COMPARE(b->weight_as_program, a->weight_as_program) ?: COMPARE(a->module, b->module);
}

bool pprof_mappings_list(const struct profile *profile, const struct view *view,
                         pprof_mappings *list) {
  size_t places = profile->modules.ids.highest + (size_t)1;
  if (!VECTOR_RESERVE(list, places)) return false;
  VECTOR_EACH (total, &profile->totals) {
    if (view_shows(view, profile, total))
      add_stack(profile, total, view_weight(view, total) ?: 1, list);
  }
  for (size_t i = 0; i < places; i++) {
    if (list->items[i].module) list->items[list->count++] = list->items[i];
  }
  VECTOR_SORT(list, compare_programs_first);
  return true;
}
