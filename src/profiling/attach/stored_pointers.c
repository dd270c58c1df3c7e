#include "src/profiling/attach/stored_pointers.h"

#include <fcntl.h>

#include "src/base/clock.h"
#include "src/base/file.h"

enum { PATIENCE_S = 3, PAGES_AT_ONCE = 64, RED_ZONE_BYTES = 128 };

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
// The last two words of this file are that and the thread's address, unless it is running.
static uint64_t find_start(pid_t pid, const struct mapped_area *area) {
  AUTO_BUFFER struct buffer text = {0};
  if (strcmp(area->path, "[stack]") != 0 || !file_read(&text, KIB, "/proc/%d/syscall", pid))
    return area->start;
  uint64_t sp = 0, last = 0;
  for (char *word = (char *)text.data; (word = strchr(word, ' '));
       last = strtoull(++word, NULL, 16))
    sp = last;
  return sp > area->start && sp < area->end ? sp - RED_ZONE_BYTES : area->start;
}

static int compare_sizes(const void *left, const void *right) {
  const struct mapped_area *a = left, *b = right;
  return COMPARE(a->end - a->start, b->end - b->start);
}

bool stored_pointers_find(const struct process_view *process, const struct library_image *image,
                          uint64_t base, const struct heap_attachment *attachment,
                          word_addresses *found) {
  size_t page_bytes = getpagesize(), step = PAGES_AT_ONCE * page_bytes;
  AUTO_CLOSE int page_map = file_open(O_RDONLY, "/proc/%d/pagemap", process->pid);
  AUTO_FREE uint64_t *words = malloc(step);
  AUTO_VECTOR VECTOR(struct mapped_area) areas = {0};
  VECTOR_EACH (area, &process->areas)
    if (area->is_own_data && !VECTOR_PUSH(&areas, *area)) return false;
  VECTOR_SORT(&areas, compare_sizes);
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (size_t i = 0; i < attachment->hook_count; i++) {
    lowest = MIN(lowest, attachment->hooks[i].original);
    highest = MAX(highest, attachment->hooks[i].original);
  }
  struct search search = {process, attachment,       found,      base,     image->span,
                          lowest,  highest - lowest, page_bytes, page_map, .words = words};
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_S;
  VECTOR_EACH (area, &areas) {
    search.start = find_start(process->pid, area);
    for (uint64_t at = search.start & -page_bytes;
         at < area->end && clock_ns(CLOCK_MONOTONIC) < end_ns; at += step)
      if (!words || !search_written_pages(&search, at, MIN(step, area->end - at) / page_bytes))
        return false;
  }
  return true;
}
