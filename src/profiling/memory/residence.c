#include "src/profiling/memory/residence.h"

#include <fcntl.h>

#include "src/base/text.h"
#include "src/profiling/process/proc_text.h"

struct residence residence_of_process(struct proc *proc, pid_t pid) {
  AUTO_BUFFER struct buffer status = {0};
  if (proc_file_read(proc, &status, MIB, pid, "status")) return (struct residence){0};
  return (struct residence){KIB * (proc_parse_status(&status, "\nRssAnon:", 10) +
                                   proc_parse_status(&status, "\nRssShmem:", 10) +
                                   proc_parse_status(&status, "\nVmSwap:", 10)),
                            KIB * proc_parse_status(&status, "\nRssFile:", 10),
                            proc_parse_status(&status, "\nThreads:", 10)};
}

static uint64_t bytes_after(const char *text, const char *key) {
  const char *found = strstr(text, key);
  return found ? KIB * strtoull(found + strlen(key), NULL, 10) : 0;
}

// A region that has grown from a file's mapping has nothing of its own. The kernel calls shared
// anonymous memory /dev/zero.
bool residence_parse_area(char **rest, struct resident_area *area) {
  char *line = strsep(rest, "\n"), *fields = *rest,
       *end = fields ? strstr(fields, "\nVmFlags:") : NULL;
  if (!end) return false;
  *end = '\0';
  *rest = strchr(end + 1, '\n') ? strchr(end + 1, '\n') + 1 : NULL;
  area->range.start = strtoull(line, &end, 16);
  area->range.end = strtoull(end + (*end == '-'), NULL, 16);
  const char *path = strchr(line, '/');
  bool is_of_file = path && !strstr(line, "[anon") && !text_starts_with(path, "/dev/zero") &&
                    !text_starts_with(path, "/anon_hugepage");
  area->resident_bytes = is_of_file
                             ? 0
                             : bytes_after(fields, "\nRss:") + bytes_after(fields, "\nSwap:") +
                                   bytes_after(fields, "\nPrivate_Hugetlb:");
  return true;
}

// Each page has a word, whose top bits say whether it is present or swapped out.
static uint64_t count_pages(int page_map, struct heap_region range) {
  uint64_t words[KIB], page_bytes = getpagesize(), bytes = 0;
  for (uint64_t page = range.start / page_bytes; page < range.end / page_bytes;) {
    size_t wanted = MIN(range.end / page_bytes - page, COUNT_OF(words)) * sizeof *words;
    ssize_t got = pread(page_map, words, wanted, (off_t)(page * sizeof *words));
    if (got < (ssize_t)sizeof *words) break;
    for (size_t i = 0; i < got / sizeof *words; i++, page++)
      bytes += words[i] >> 62 ? page_bytes : 0;
  }
  return bytes;
}

// The areas' sums spare us the pages of a reservation, and of most others.
static uint64_t measure_part(const struct resident_area *area, struct heap_region piece,
                             int page_map) {
  struct heap_region part = {MAX(piece.start, area->range.start), MIN(piece.end, area->range.end)};
  uint64_t area_bytes = area->range.end - area->range.start;
  if (!area->resident_bytes || part.end - part.start == area_bytes) return area->resident_bytes;
  if (area->resident_bytes >= area_bytes) return part.end - part.start;
  return MIN(count_pages(page_map, part), area->resident_bytes);
}

void residence_measure_regions(struct proc *proc, pid_t pid, struct region_map *map,
                               const _Atomic uint32_t *changes, uint32_t known_changes) {
  AUTO_BUFFER struct buffer text = {0};
  if (!map->count || proc_file_read(proc, &text, 4 * (size_t)MAX_MAPS_BYTES, pid, "smaps") ||
      !text.size)
    return;
  AUTO_CLOSE int page_map = proc_file_open(proc, pid, "pagemap", O_RDONLY);
  AUTO_FREE struct region_piece **pieces = region_map_list(map);
  AUTO_FREE uint64_t *bytes = calloc(map->count, sizeof *bytes);
  if (!pieces || !bytes || page_map < 0) return;
  char *rest = (char *)text.data;
  size_t first = 0;
  for (struct resident_area area; rest && residence_parse_area(&rest, &area);) {
    while (first < map->count && pieces[first]->range.end <= area.range.start) first++;
    for (size_t i = first; i < map->count && pieces[i]->range.start < area.range.end; i++)
      bytes[i] += measure_part(&area, pieces[i]->range, page_map);
  }
  // The page map reads as empty once the process has ended, or has run another program.
  bool may_shrink =
      *changes == known_changes && pread(page_map, &(uint64_t){0}, sizeof(uint64_t), 0) > 0;
  for (size_t i = 0; i < map->count; i++)
    if (may_shrink || bytes[i] > pieces[i]->resident_bytes)
      region_map_set_piece(map, pieces[i], bytes[i]);
}
