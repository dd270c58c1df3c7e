#include "src/profiling/symbols/range_index.h"

#include "src/base/macros.h"

enum { LEAST_RANGES = 1024, RANGES_PER_STRETCH = 4 };

void range_index_init(struct range_index *index, const void *untyped, size_t count) {
  const struct address_range *ranges = untyped;
  if (count < LEAST_RANGES || count > UINT32_MAX) return;
  uint64_t span = ranges[count - 1].start - ranges->start;
  int bits = 0;
  while (span >> bits >= count / RANGES_PER_STRETCH) bits++;
  uint32_t stretch_count = (span >> bits) + 1;
  uint32_t *counts = malloc((stretch_count + (size_t)1) * sizeof *counts);
  if (!counts) return;
  for (size_t stretch = 0, before = 0; stretch <= stretch_count; stretch++) {
    while (before < count && (ranges[before].start - ranges->start) >> bits < stretch) before++;
    counts[stretch] = before;
  }
  *index = (struct range_index){counts, stretch_count, bits};
}

size_t range_index_count_up_to(const struct range_index *index, const void *untyped, size_t count,
                               uint64_t address) {
  const struct address_range *ranges = untyped;
  if (!index->counts) return ranges_count_up_to(ranges, count, address);
  uint64_t stretch = (address - ranges->start) >> index->stretch_bits;
  if (stretch >= index->stretch_count) return ranges_count_up_to(ranges, count, address);
  size_t first = index->counts[stretch];
  return first + ranges_count_up_to(ranges + first, index->counts[stretch + 1] - first, address);
}
