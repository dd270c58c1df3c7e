#include "src/profiling/helper/image_check.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/profiling/helper/image.h"
#include "src/profiling/runtimes/runtimes.h"

static bool has_sound_names(const struct image *image, enum image_part part) {
  const struct symbol *symbols = image_part(image, part);
  uint64_t names_bytes = image->parts[IMAGE_NAMES].size;
  for (size_t i = 0; i < image->parts[part].size / sizeof *symbols; i++) {
    if (symbols[i].name >= names_bytes) return false;
  }
  return !names_bytes || !((const char *)image_part(image, IMAGE_NAMES))[names_bytes - 1];
}

static bool is_boolean(const bool *value) { return *(const uint8_t *)value <= 1; }

static bool is_sound(const struct image *image, uint64_t size) {
  for (int part = 0; part < IMAGE_PART_COUNT; part++) {
    uint64_t offset = image->parts[part].offset;
    if (offset % IMAGE_ALIGNMENT || offset > size || image->parts[part].size > size - offset)
      return false;
  }
  return is_boolean(&image->has_dwarf) && is_boolean(&image->is_32_bit) &&
         image->build_id.size <= MAX_BUILD_ID_BYTES && image->runtime.runtime < RUNTIME_ID_LIMIT &&
         has_sound_names(image, IMAGE_SYMBOLS) && has_sound_names(image, IMAGE_STUBS);
}

bool image_check(int fd) {
  struct stat status;
  if (fstat(fd, &status) || (size_t)status.st_size < sizeof(struct image)) return false;
  void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (bytes == MAP_FAILED) return false;
  bool has_passed = is_sound(bytes, status.st_size);
  munmap(bytes, status.st_size);
  return has_passed;
}
