#include "src/profiling/elf/compressed_sections.h"

#include <libdeflate.h>
#include <zstd.h>

#include "src/base/file.h"
#include "test/unit/unit.h"

// Too large to be inflated at once.
#define SECTION_BYTES (65 * MIB)

struct comparison {
  const uint8_t *expected;
  uint64_t bytes;
  uint64_t pieces_left;  // Before the run is cut short.
};

static bool compare(void *context, uint64_t offset, const uint8_t *bytes, size_t size) {
  struct comparison *comparison = context;
  if (!comparison->pieces_left--) return false;
  assert_true(offset <= comparison->bytes && offset % INFLATED_PIECE_BYTES == 0);
  assert_true(!memcmp(comparison->expected + offset, bytes, size));
  comparison->bytes = offset + size;
  return true;
}

// Whether the last piece came.
static bool streams(struct compressed_section section, const uint8_t *expected) {
  struct comparison comparison = {expected, 0, UINT64_MAX};
  bool is_done =
      compressed_section_stream(&section, &(struct resume_point){0}, compare, &comparison);
  assert_int_equal(is_done, comparison.bytes == section.size);
  return is_done;
}

static void check_short_runs(struct compressed_section section, const uint8_t *expected) {
  struct comparison comparison = {expected, 0, 0};
  struct resume_point point = {0};
  int runs = 0;
  do {
    assert_true(++runs < 10);
    comparison.pieces_left = 20;
  } while (!compressed_section_stream(&section, &point, compare, &comparison));
  assert_true(runs > 3 && comparison.bytes == section.size);
}

static void check_stream(uint32_t type) {
  AUTO_FREE uint8_t *plain = calloc(SECTION_BYTES, 1), *packed = malloc(8 * MIB);
  assert_present(plain);
  uint64_t seed = 1;
  for (size_t i = 0; i < 2 * MIB; i++) plain[SECTION_BYTES - 1 - i] = random_below(&seed, 256);
  for (size_t i = 0; i < SECTION_BYTES - 2 * MIB; i += 1 + random_below(&seed, 600))
    plain[i] = i % 5;
  struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(1);
  size_t size = type == ELFCOMPRESS_ZLIB
                    ? libdeflate_zlib_compress(deflater, plain, SECTION_BYTES, packed, 8 * MIB)
                    : ZSTD_compress(packed, 8 * MIB, plain, SECTION_BYTES, 1);
  libdeflate_free_compressor(deflater);
  AUTO_CLOSE int fd = file_in_memory("section", packed, size);
  assert_true(streams((struct compressed_section){fd, 0, size, SECTION_BYTES, type}, plain));
  assert_false(streams((struct compressed_section){fd, 0, size - 1, SECTION_BYTES, type}, plain));
  assert_false(streams((struct compressed_section){fd, 0, size, SECTION_BYTES - 1, type}, plain));
  assert_false(streams((struct compressed_section){fd, 0, size, SECTION_BYTES + 1, type}, plain));
  if (type == ELFCOMPRESS_ZLIB)
    check_short_runs((struct compressed_section){fd, 0, size, SECTION_BYTES, type}, plain);
}

TEST(a_large_section_in_zlib_ends_only_if_it_is_whole) { check_stream(ELFCOMPRESS_ZLIB); }

TEST(a_large_section_in_zstd_ends_only_if_it_is_whole) { check_stream(2); }
