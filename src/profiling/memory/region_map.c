#include "src/profiling/memory/region_map.h"

#include <search.h>

// Ranges that overlap are equal.
static int compare_ranges(const void *left, const void *right) {
  const struct heap_region *a = left, *b = right;
  return a->end <= b->start ? -1 : b->end <= a->start;
}

void region_map_deinit(struct region_map *map) {
  tdestroy(map->tree, free);
  hash_map_deinit(&map->piece_counts);
  VECTOR_FREE(&map->changes);
}

// Any of the pieces in the range, or null.
static struct region_piece *find(const struct region_map *map, struct heap_region range) {
  struct region_piece **node =
      range.start < range.end ? tfind(&range, &map->tree, compare_ranges) : NULL;
  return node ? *node : NULL;
}

static void report(struct region_map *map, struct region_change change) {
  map->is_out_of_memory |= (change.bytes || change.is_gone) && !VECTOR_PUSH(&map->changes, change);
}

static void insert(struct region_map *map, struct region_piece piece) {
  struct region_piece *copy = malloc(sizeof *copy);
  uint32_t count = hash_map_get_id(&map->piece_counts, piece.sequence);
  if (copy) *copy = piece;
  if (copy && hash_map_put_id(&map->piece_counts, piece.sequence, count + 1) &&
      tsearch(copy, &map->tree, compare_ranges)) {
    map->count++;
    return;
  }
  map->is_out_of_memory = true;
  free(copy);
}

// Returns whether it was its region's last.
static bool take_out(struct region_map *map, struct region_piece *piece) {
  uint32_t left = hash_map_get_id(&map->piece_counts, piece->sequence) - 1;
  if (left) hash_map_put_id(&map->piece_counts, piece->sequence, left);
  if (!left) hash_map_remove(&map->piece_counts, piece->sequence);
  tdelete(piece, &map->tree, compare_ranges);
  free(piece);
  map->count--;
  return !left;
}

// Until the next measure, the two parts share the resident bytes by their sizes.
static void cut_at(struct region_map *map, uint64_t address) {
  struct region_piece *low = find(map, (struct heap_region){address, address + 1});
  if (!low || low->range.start == address) return;
  struct region_piece high = {{address, low->range.end}, .sequence = low->sequence};
  high.resident_bytes = (unsigned __int128)low->resident_bytes * (high.range.end - address) /
                        (low->range.end - low->range.start);
  low->range.end = address;
  low->resident_bytes -= high.resident_bytes;
  insert(map, high);
}

void region_map_remove(struct region_map *map, struct heap_region range) {
  cut_at(map, range.start);
  cut_at(map, range.end);
  for (struct region_piece *piece; (piece = find(map, range));) {
    struct region_change change = {piece->sequence, .bytes = -(int64_t)piece->resident_bytes};
    change.is_gone = take_out(map, piece);
    report(map, change);
  }
}

void region_map_add(struct region_map *map, struct heap_region range, uint64_t sequence) {
  region_map_remove(map, range);
  if (range.start < range.end) insert(map, (struct region_piece){range, .sequence = sequence});
}

// The kernel lets the two places not overlap, and we let no program say otherwise.
void region_map_move(struct region_map *map, struct heap_region range, uint64_t start) {
  uint64_t distance = start - range.start;
  struct heap_region place = {start, range.end + distance};
  if (range.start >= range.end || place.start >= place.end || !compare_ranges(&range, &place))
    return;
  region_map_remove(map, place);
  cut_at(map, range.start);
  cut_at(map, range.end);
  for (struct region_piece *piece; (piece = find(map, range));) {
    struct region_piece moved = *piece;
    moved.range = (struct heap_region){moved.range.start + distance, moved.range.end + distance};
    take_out(map, piece);
    insert(map, moved);
  }
}

void region_map_set_piece(struct region_map *map, struct region_piece *piece, uint64_t bytes) {
  bytes = MIN(bytes, piece->range.end - piece->range.start);
  report(map, (struct region_change){piece->sequence,
                                     .bytes = (int64_t)(bytes - piece->resident_bytes)});
  piece->resident_bytes = bytes;
}

void region_map_set_resident(struct region_map *map, struct heap_region range, uint64_t bytes) {
  const struct region_piece *piece = find(map, range);
  if (!piece || piece->range.start > range.start || piece->range.end < range.end) return;
  cut_at(map, range.start);
  cut_at(map, range.end);
  struct region_piece *exact = find(map, range);
  if (exact) region_map_set_piece(map, exact, bytes);
}

static void append_piece(const void *node, VISIT visit, void *end) {
  if (visit == postorder || visit == leaf)
    *(*(struct region_piece ***)end)++ = *(struct region_piece *const *)node;
}

struct region_piece **region_map_list(const struct region_map *map) {
  struct region_piece **list = calloc(map->count + 1, sizeof(struct region_piece *)), **end = list;
  if (list) twalk_r(map->tree, append_piece, &end);
  return list;
}
