#include "src/profiling/elf/symbol_collector.h"

#include "src/profiling/symbols/demangle.h"

enum {
  MAX_SYMBOLS = 8 * 1000 * 1000,  // A debug build of a browser has two million.
  MAX_NAME_BYTES = 16 * 1024,
  MAX_DATA_SYMBOL_BYTES = 1024 * 1024,  // CPython's take 6 KiB.
};
#define MAX_NAMES_BYTES (512 * MIB)

void symbol_collector_add(struct symbol_collector *collector, struct symbol_candidate candidate) {
  if (collector->candidates.count >= MAX_SYMBOLS || candidate.size > UINT32_MAX) return;
  candidate.length = MIN(candidate.length, MAX_NAME_BYTES);
  if (candidate.length) (void)VECTOR_PUSH(&collector->candidates, candidate);
}

void symbol_collector_add_stub(struct symbol_collector *collector, struct stub_candidate stub) {
  if (collector->stub_candidates.count < MAX_SYMBOLS)
    (void)VECTOR_PUSH(&collector->stub_candidates, stub);
}

// C++ exports tables for every class, and no runtime keeps its state under such a name.
void symbol_collector_add_data(struct symbol_collector *collector, uint64_t address,
                               const char *name) {
  if (!strncmp(name, "_Z", 2) || collector->data_symbols.size > MAX_DATA_SYMBOL_BYTES) return;
  buffer_append(&collector->data_symbols, &address, sizeof address);
  buffer_append_string(&collector->data_symbols, name);
}

// For two candidates at one address. The better name comes first.
static int compare_candidates(const struct symbol_candidate *a, const struct symbol_candidate *b) {
  int order = COMPARE(!a->size, !b->size);
  if (!order) order = COMPARE(a->binding == SYMBOL_OBSOLETE, b->binding == SYMBOL_OBSOLETE);
  if (!order) order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
  if (!order) order = COMPARE(a->binding, b->binding);
  if (!order) order = COMPARE(a->length, b->length);
  return order ? order : memcmp(a->name, b->name, a->length);
}

static uint64_t infer_size(const struct symbol_candidate *candidate, uint64_t next_start,
                           const struct fde_range *sized, size_t sized_count) {
  size_t after = ranges_count_up_to(sized, sized_count, candidate->start);
  if (after && sized[after - 1].start == candidate->start) return sized[after - 1].size;
  if (candidate->limit <= candidate->start) return 0;
  uint64_t end = MIN(candidate->limit, next_start);
  if (after < sized_count) end = MIN(end, sized[after].start);
  return MIN(end - candidate->start, UINT32_MAX);
}

// The name of the best of the sorted candidates that start at an address, or null.
static const char *name_at(const struct symbol_collector *collector, uint64_t address) {
  const struct symbol_candidate *all = collector->candidates.items;
  size_t at = FIRST_INDEX_WHERE(i, collector->candidates.count, all[i].start >= address);
  return at < collector->candidates.count && all[at].start == address ? all[at].name : NULL;
}

// lld may move an IFUNC's symbol to its stub. mold puts one there that ends in $plt.
static const char *ifunc_of(const struct symbol_collector *collector,
                            const struct stub_candidate *stub) {
  const char *moved = name_at(collector, stub->start);
  return moved && !strchr(moved, '$') ? moved : name_at(collector, stub->resolver);
}

static void name_stubs(struct symbol_collector *collector) {
  struct buffer *names = &collector->names;
  VECTOR_EACH (stub, &collector->stub_candidates) {
    const char *function = stub->function ?: ifunc_of(collector, stub);
    struct symbol symbol = {stub->start, stub->size, (uint32_t)names->size};
    if (function && names->size < MAX_NAMES_BYTES &&
        buffer_append(names, function, MIN(strcspn(function, "@"), MAX_NAME_BYTES)) &&
        buffer_append_string(names, PLT_SUFFIX)) {
      (void)VECTOR_PUSH(&collector->stubs, symbol);
    }
  }
  if (!SORT_BY_START(&collector->stubs)) collector->stubs.count = 0;
  VECTOR_FREE(&collector->stub_candidates);
}

void symbol_collector_finish(struct symbol_collector *collector, const struct fde_range *sized,
                             size_t sized_count) {
  if (!SORT_BY_START(&collector->candidates)) collector->candidates.count = 0;
  struct symbol_candidate *candidates = collector->candidates.items;
  size_t count = collector->candidates.count;
  uint64_t covered_to = 0;
  for (size_t i = 0, next; i < count && collector->names.size < MAX_NAMES_BYTES; i = next) {
    struct symbol_candidate *best = &candidates[i];
    for (next = i + 1; next < count && candidates[next].start == best->start; next++)
      if (compare_candidates(&candidates[next], best) < 0) *best = candidates[next];
    uint64_t size = best->size;
    if (!size && best->start < covered_to) continue;  // A label inside a function.
    // A symbol with no size holds no address, but shows the unwinder where a function starts.
    if (!size)
      size =
          infer_size(best, next < count ? candidates[next].start : UINT64_MAX, sized, sized_count);
    struct symbol symbol = {best->start, (uint32_t)size, (uint32_t)collector->names.size};
    if (buffer_append(&collector->names, best->name, best->length) &&
        buffer_append(&collector->names, "", 1) && VECTOR_PUSH(&collector->symbols, symbol)) {
      covered_to = MAX(covered_to, best->start + size);
    }
  }
  name_stubs(collector);
  VECTOR_FREE(&collector->candidates);
}

void symbol_collector_deinit(struct symbol_collector *collector) {
  VECTOR_FREE(&collector->candidates);
  VECTOR_FREE(&collector->stub_candidates);
  VECTOR_FREE(&collector->symbols);
  VECTOR_FREE(&collector->stubs);
  arena_deinit(&collector->made_names);
  buffer_deinit(&collector->names);
  buffer_deinit(&collector->data_symbols);
}
