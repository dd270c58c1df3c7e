#include "src/profiling/memory/region_map.h"

#include "test/unit/unit.h"

enum { PAGES = 64, TURNS = 20000 };

struct model {
  uint64_t owners[PAGES];  // A page has one byte.
  int64_t bytes[TURNS + 1];
  bool is_gone[TURNS + 1];
};

static void check(struct region_map *map, struct model *model) {
  VECTOR_EACH (change, &map->changes) {
    assert_false(model->is_gone[change->sequence]);
    model->bytes[change->sequence] += change->bytes;
    model->is_gone[change->sequence] = change->is_gone;
    assert_true(model->bytes[change->sequence] >= 0 &&
                !(change->is_gone && model->bytes[change->sequence]));
  }
  map->changes.count = 0;
  uint64_t owners[PAGES] = {0};
  AUTO_FREE struct region_piece **pieces = region_map_list(map);
  for (size_t i = 0; i < map->count; i++) {
    assert_false(model->is_gone[pieces[i]->sequence]);
    assert_true(!i || pieces[i - 1]->range.end <= pieces[i]->range.start);
    for (uint64_t page = pieces[i]->range.start; page < pieces[i]->range.end; page++)
      owners[page] = pieces[i]->sequence;
  }
  assert_memory_equal(owners, model->owners, sizeof owners);
}

static void fill(struct model *model, struct heap_region range, uint64_t owner) {
  for (uint64_t page = range.start; page < range.end; page++) model->owners[page] = owner;
}

TEST(a_map_of_regions_agrees_with_one_of_pages) {
  static struct model model;
  struct region_map map = {0};
  unsigned seed = 1;
  for (uint64_t sequence = 1; sequence <= TURNS; sequence++) {
    uint64_t length = 1 + rand_r(&seed) % 12, start = rand_r(&seed) % (PAGES - length),
             place = rand_r(&seed) % (PAGES - length);
    struct heap_region range = {start, start + length};
    int choice = rand_r(&seed) % 4;
    if (choice == 0) region_map_add(&map, range, sequence);
    if (choice == 1) region_map_remove(&map, range);
    if (choice == 2) region_map_set_resident(&map, range, place);
    if (choice == 3) region_map_move(&map, range, place);
    bool has_moved = choice == 3 && (place >= range.end || place + length <= start);
    if (has_moved)
      memcpy(model.owners + place, model.owners + start, length * sizeof *model.owners);
    if (choice < 2 || has_moved) fill(&model, range, choice ? 0 : sequence);
    check(&map, &model);
  }
  region_map_remove(&map, (struct heap_region){0, PAGES});
  fill(&model, (struct heap_region){0, PAGES}, 0);
  check(&map, &model);
  for (size_t i = 0; i <= TURNS; i++) assert_int_equal(model.bytes[i], 0);
  region_map_deinit(&map);
}
