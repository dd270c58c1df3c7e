#include "src/profiling/dwarf/chosen_units.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "src/base/macros.h"
#include "src/profiling/elf/compressed_sections.h"

// The header of DWARF 5, with offsets of 32 bits.
struct __attribute__((packed)) unit_header {
  uint32_t bytes_after_this_field;
  uint16_t version;
  uint8_t type;
  uint8_t address_bytes;
  uint32_t abbreviations;
};

// An abbreviation is a code, a tag, a byte for its children, and pairs of an attribute and a form.
// Zeros end the pairs and the table.
bool chosen_units_stands_alone(struct cursor abbreviations) {
  struct cursor *in = &abbreviations;
  while (cursor_varint(in) && !in->failed) {
    cursor_varint(in);
    cursor_u8(in);
    for (;;) {
      uint64_t attribute = cursor_varint(in), form = cursor_varint(in);
      if (in->failed || form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 ||
          form == DW_FORM_indirect)
        return false;
      if (!attribute && !form) break;
      if (form == DW_FORM_implicit_const) cursor_varint(in);
    }
  }
  return !in->failed;
}

// Where the unit ends, or zero if it needs others.
static uint64_t end_of_lone_unit(Dwarf *dwarf, struct elf_bytes abbreviations, uint64_t start) {
  Dwarf_Off end, table;
  return !dwarf_next_unit(dwarf, start, &end, NULL, NULL, &table, NULL, NULL, NULL, NULL) &&
                 chosen_units_stands_alone(cursor_at(abbreviations.data, abbreviations.size, table))
             ? end
             : 0;
}

static bool fill_gap(uint8_t *copy, uint64_t start, uint64_t end) {
  struct unit_header header = {end - start - sizeof(uint32_t), 5, DW_UT_compile,
                               .address_bytes = sizeof(uint64_t)};
  if (end < start + sizeof header) return end == start;
  memcpy(copy + start, &header, sizeof header);
  return true;
}

bool chosen_units_keep_only(const struct elf_file *file, Dwarf *dwarf, const uint64_t *starts,
                            size_t count, uint64_t max_bytes) {
  Elf_Scn *section = elf_file_find_section(file, ".debug_info", &(GElf_Shdr){0});
  if (!section || !count) return false;
  struct elf_bytes whole = elf_file_section(file, ".debug_info"),
                   abbreviations = elf_file_section(file, ".debug_abbrev");
  AUTO_FREE uint64_t *ends = calloc(count, sizeof *ends);
  if (!ends || whole.size > INT32_MAX) return false;
  for (uint64_t i = 0, bytes = 0; i < count; i++) {
    ends[i] = end_of_lone_unit(dwarf, abbreviations, starts[i]);
    bytes += ends[i] - starts[i];
    if (ends[i] <= starts[i] || ends[i] > whole.size || bytes > max_bytes) return false;
  }
  // The pages in the gaps are never touched, and take no memory.
  uint8_t *copy = mmap(NULL, whole.size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (copy == MAP_FAILED) return false;
  size_t done = 0;
  for (; done < count && fill_gap(copy, done ? ends[done - 1] : 0, starts[done]); done++)
    memcpy(copy + starts[done], whole.data + starts[done], ends[done] - starts[done]);
  mprotect(copy, whole.size, PROT_READ);  // Or all of it would count against the helper's heap.
  if (done == count && compressed_section_replace(section, copy, whole.size)) return true;
  munmap(copy, whole.size);
  return false;
}
