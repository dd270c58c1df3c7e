#include "src/profiling/common/target/address_space.h"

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

RUN_TESTS(CASE(a_mapping_replaces_what_it_overlaps_and_leaves_earlier_moments_alone))
