#include "src/profiling/memory/unseen_memory.h"

#include <inttypes.h>

#include "src/base/macros.h"
#include "src/profiling/process/proc_file.h"
#include "src/profiling/runtimes/runtimes.h"

enum {
  // What may be there without being malloc's blocks: stacks, data, and an allocator's waste.
  USUAL_OTHER_BYTES = 64 * 1024 * 1024,
  USUAL_WASTE_FACTOR = 4,
  BYTES_PER_SAMPLED_BLOCK = 64,  // Our library's record of it, and the allocator's.
};

void unseen_memory_measure(struct unseen_memory *unseen, pid_t pid) {
  AUTO_BUFFER struct buffer text = {0};
  if (proc_file_read(&(struct proc){0}, &text, KIB, pid, "statm")) return;
  char *rest = strchrnul((char *)text.data, ' ');
  uint64_t resident_pages = strtoull(rest, &rest, 10), shared_pages = strtoull(rest, NULL, 10);
  uint64_t bytes = (resident_pages - MIN(resident_pages, shared_pages)) * getpagesize();
  unseen->first_bytes = unseen->first_bytes ?: bytes;
  unseen->most_bytes = MAX(unseen->most_bytes, bytes);
}

bool unseen_memory_explain(const struct unseen_memory *unseen, const struct heap_usage *usage,
                           uint64_t interval_bytes, struct error *advice) {
  uint64_t grown_bytes = unseen->most_bytes - unseen->first_bytes;
  uint64_t seen_bytes =
      usage->peak_bytes + interval_bytes + usage->blocks.capacity * BYTES_PER_SAMPLED_BLOCK;
  // A malloc that comes before ours may only be a wrapper, and then we do see allocations.
  if (!usage->sites.count && unseen->first_malloc == HEAP_MALLOC_IN_PROGRAM) {
    error_set(advice,
              "has its own allocator, and none of its allocations reached "
              "us; " HEAP_OWN_ALLOCATOR_REMEDY);
  } else if (!usage->sites.count && unseen->first_malloc == HEAP_MALLOC_IN_LIBRARY) {
    error_set(advice,
              "loads its own allocator before the heap profiler's library, and none of its "
              "allocations reached us; put our library first in LD_PRELOAD");
  } else if (grown_bytes > USUAL_OTHER_BYTES + USUAL_WASTE_FACTOR * seen_bytes) {
    error_set(advice,
              "grew by %" PRIu64 " MiB, but held at most %" PRIu64
              " MiB from malloc. We cannot see mmap, or a program's own allocator; if it has one, "
              "turn it off",
              grown_bytes / MIB, howmany(usage->peak_bytes, MIB));
    RUNTIMES_EACH (runtime) {
      struct error start = *advice;
      if (runtime->malloc_setting)
        error_set(advice, "%.400s, as %s does for %s", start.message, runtime->malloc_setting,
                  runtime->language);
    }
  } else {
    return false;
  }
  return true;
}
