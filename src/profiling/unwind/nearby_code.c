#include "src/profiling/unwind/nearby_code.h"

#include "src/profiling/unwind/cfi.h"

enum { NEARBY_BYTES = 256, LEAST_RULES = 512 };

struct nearby_code *nearby_code_at(struct module *module, uint64_t address) {
  if (!module->nearby && module->rules[0].count >= LEAST_RULES)
    module->nearby = hash_allocate_slots(NEARBY_CODE_SLOTS, sizeof *module->nearby);
  return module->nearby ? &module->nearby[hash_mix(address / NEARBY_BYTES) % NEARBY_CODE_SLOTS]
                        : NULL;
}

// `index` is that of the range that was found last.
static const void *find(uint32_t *index, const struct image *image, enum image_part part,
                        uint64_t address) {
  const struct address_range *ranges = image_part(image, part);
  size_t count = image->parts[part].size / sizeof *ranges;
  if (*index + (size_t)1 < count && address - ranges[*index].start < ranges[*index].size &&
      ranges[*index].start <= address && address < ranges[*index + 1].start)
    return &ranges[*index];
  const struct address_range *range = image_find(image, part, address);
  if (range) *index = range - ranges;
  return range;
}

const struct fde_range *nearby_code_find_fde(struct nearby_code *nearby, const struct image *image,
                                             uint64_t address) {
  if (!nearby) return image_find_fde(image, address);
  return find(&nearby->fde_index, image, IMAGE_EH_FDES, address)
             ?: image_find(image, IMAGE_DEBUG_FDES, address);
}

const struct symbol *nearby_code_find_symbol(struct nearby_code *nearby, const struct image *image,
                                             uint64_t address) {
  return nearby ? find(&nearby->symbol_index, image, IMAGE_SYMBOLS, address)
                : image_find(image, IMAGE_SYMBOLS, address);
}

struct rule nearby_code_find_rule(struct nearby_code *nearby, const struct module *module,
                                  const struct fde_range *fde, uint64_t address) {
  if (!nearby) return cfi_rule_in(module, fde, address, &(struct row_extent){0});
  uint64_t offset = address - fde->start;
  if (nearby->row_fde != fde || offset < nearby->row.start || offset >= nearby->row.end) {
    nearby->rule = cfi_rule_in(module, fde, address, &nearby->row);
    nearby->row_fde = fde;
  }
  return nearby->rule;
}
