// AddressSanitizer ends a program whose first library is not its own, lest that take its calls. We
// pass each on, so the list of libraries leaves ours out while a sanitizer starts.
//
// Its option verify_asan_link_order would not do. A program's own __asan_default_options hides one
// of ours, and scripts give ASAN_OPTIONS their defaults only if it is unset.
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/loaded_file.h"

typedef int file_visitor(struct dl_phdr_info *file, size_t size, void *context);

static struct { __typeof__(dl_iterate_phdr) *dl_iterate_phdr; } next;

// A sanitizer has started before any constructor of ours runs.
static bool has_started;

__attribute__((constructor)) static void find_next(void) { has_started = NEXT(dl_iterate_phdr); }

struct visit {
  file_visitor *visitor;
  void *context;
};

static int visit_unless_ours(struct dl_phdr_info *file, size_t size, void *untyped) {
  const struct visit *visit = untyped;
  struct loaded_file loaded = {file->dlpi_addr, file->dlpi_phdr, .segment_count = file->dlpi_phnum};
  return loaded_file_contains(&loaded, &next) ? 0 : visit->visitor(file, size, visit->context);
}

EXPORTED int dl_iterate_phdr(file_visitor *visitor, void *context) {
  if (has_started || client_find_obstacle() != HEAP_HAS_SANITIZER)
    return NEXT(dl_iterate_phdr)(visitor, context);
  return NEXT(dl_iterate_phdr)(visit_unless_ours, &(struct visit){visitor, context});
}
