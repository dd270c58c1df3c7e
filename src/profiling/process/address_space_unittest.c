#include "src/profiling/process/address_space.h"

#include "test/unit/unit.h"

enum { PAGES = 64 };

static void expect_pages(const struct address_space *space, const uint64_t *offsets) {
  for (uint64_t page = 0; page < PAGES; page++) {
    const struct mapping *mapping = address_space_find(space, page);
    assert_int_equal(mapping ? mapping->offset + page - mapping->start : 0, offsets[page]);
  }
}

TEST(a_mapping_replaces_what_it_overlaps_and_leaves_earlier_moments_alone) {
  struct address_space *space = address_space_create();
  uint64_t seed = 6, offsets[PAGES] = {0}, before[PAGES];
  for (uint64_t step = 1; step < 3000; step++) {
    struct address_space *earlier = step % 3 ? NULL : address_space_retain(space);
    memcpy(before, offsets, sizeof before);
    uint64_t start = random_below(&seed, PAGES),
             end = start + 1 + random_below(&seed, MIN(PAGES - start, 20));
    bool is_unmap = !random_below(&seed, 4);
    struct mapping_report report = {start, end, 1000 * step, {.inode = step}, "/a"};
    assert_true(is_unmap ? address_space_unmap(&space, start, end)
                         : address_space_map(&space, &report, step, 0));
    for (uint64_t page = start; page < end; page++)
      offsets[page] = is_unmap ? 0 : report.offset + page - start;
    expect_pages(space, offsets);
    if (earlier) expect_pages(earlier, before);
    address_space_release(earlier);
  }
  address_space_release(space);
}

static bool map_page(struct address_space **space, uint64_t page, const char *path) {
  return address_space_map(space, &(struct mapping_report){page, page + 1, 0, {.inode = 1}, path},
                           page, 0);
}

TEST(past_the_budget_only_usual_spaces_grow) {
  char long_path[4096] = "";
  memset(long_path, 'a', sizeof long_path - 1);
  struct address_space *hog = address_space_create(), *usual = address_space_create();
  uint64_t pages = 0;
  while (map_page(&hog, pages, long_path)) pages++;
  assert_in_range(pages * sizeof long_path, ADDRESS_SPACES_BUDGET_BYTES / 100 * 90,
                  ADDRESS_SPACES_BUDGET_BYTES / 100 * 99);
  struct address_space *child = address_space_retain(hog);
  assert_false(address_space_set_owner(&child, &(struct space_owner){0}));
  assert_false(map_page(&usual, 0, long_path));
  for (uint64_t page = 0; page < 300; page++) assert_true(map_page(&usual, page, "/lib/libc.so.6"));
  address_space_release(child);
  address_space_release(hog);
  assert_true(map_page(&usual, 0, long_path));
  address_space_release(usual);
}
