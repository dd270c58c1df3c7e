#include "src/profiling/attach/stored_pointers.h"

#include <fcntl.h>
#include <poll.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/process/proc_text.h"

enum { PAGES_AT_ONCE = 64 };

struct search {
  const struct process_view *process;
  const struct heap_attachment *attachment;
  word_addresses *found;
  uint64_t library_start, library_bytes;
  uint64_t lowest, spread;  // Of the originals' addresses.
  size_t page_bytes;
  int page_map;
  uint64_t *words;  // Room for PAGES_AT_ONCE pages.
  uint64_t start;   // In the present mapping.
};

static bool search_pages(const struct search *search, uint64_t start, size_t count) {
  ssize_t bytes =
      pread(search->process->memory, search->words, count * search->page_bytes, (off_t)start);
  for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(uint64_t); i++) {
    uint64_t word = search->words[i], address = start + i * sizeof word;
    if (word - search->lowest <= search->spread && heap_wrapper_of(search->attachment, word) &&
        address >= search->start && address - search->library_start >= search->library_bytes &&
        !VECTOR_PUSH(search->found, address))
      return false;
  }
  return true;
}

// The top bits of a page's word say whether it is present, swapped out, and a file's. To read any
// other page than a present one would bring it in.
static bool search_written_pages(const struct search *search, uint64_t start, size_t count) {
  enum { STATE_SHIFT = 61, PRESENT_AND_OWN = 4 };
  uint64_t states[PAGES_AT_ONCE + 1] = {0};
  (void)!pread(search->page_map, states, count * sizeof *states,
               (off_t)(start / search->page_bytes * sizeof *states));
  for (size_t first = 0, end; first < count; first = end + 1) {
    for (end = first; states[end] >> STATE_SHIFT == PRESENT_AND_OWN;) end++;
    if (end > first && !search_pages(search, start + first * search->page_bytes, end - first))
      return false;
  }
  return true;
}

// What is left below the stack pointer is not worth waiting for a lone thread's next safe point.
static uint64_t find_start(pid_t pid, const struct mapped_area *area) {
  struct proc_blocked_call call;
  return !strcmp(area->path, "[stack]") && proc_unguarded_blocked_call(pid, &call) &&
                 call.sp > area->start && call.sp < area->end
             ? call.sp - RED_ZONE_BYTES
             : area->start;
}

bool stored_pointers_find(const struct process_view *process, const struct library_image *image,
                          uint64_t base, const struct heap_attachment *attachment, int lifeline,
                          word_addresses *found) {
  size_t page_bytes = getpagesize(), step = PAGES_AT_ONCE * page_bytes;
  AUTO_CLOSE int page_map = file_open(O_RDONLY, "/proc/%d/pagemap", process->pid);
  AUTO_FREE uint64_t *words = malloc(step);
  if (!words) return false;
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (size_t i = 0; i < attachment->hook_count; i++) {
    lowest = MIN(lowest, attachment->hooks[i].original);
    highest = MAX(highest, attachment->hooks[i].original);
  }
  struct search search = {process, attachment,       found,      base,     image->span,
                          lowest,  highest - lowest, page_bytes, page_map, .words = words};
  VECTOR_EACH (area, &process->areas) {
    if (!area->is_own_data) continue;
    search.start = find_start(process->pid, area);
    for (uint64_t at = search.start & -page_bytes; at < area->end; at += step)
      if (poll(&(struct pollfd){lifeline, .events = POLLIN}, 1, 0) ||
          !search_written_pages(&search, at, MIN(step, area->end - at) / page_bytes))
        return false;
  }
  return true;
}
