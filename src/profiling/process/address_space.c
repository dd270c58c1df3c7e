#include "src/profiling/process/address_space.h"

#include <string.h>

#include "src/base/macros.h"
#include "src/base/text.h"

// Above the kernel's default limit on mappings of all kinds, vm.max_map_count.
enum { MAX_MAPPINGS = 65536 };

// The kernel does not report munmap, so a process can make us remember what costs it nothing, and
// then fork. Past the budget, only spaces within these bounds grow or are copied.
enum { USUAL_MAPPINGS = 512, USUAL_PATH_BYTES = 256 };
static size_t total_bytes;

static bool is_affordable(const struct address_space *space, const char *path) {
  return total_bytes < ADDRESS_SPACES_BUDGET_BYTES ||
         (space->count < USUAL_MAPPINGS && strlen(path) < USUAL_PATH_BYTES);
}

void mapped_file_release(struct mapped_file *file) {
  if (!file || --file->references) return;
  held_file_release(file->pin);
  held_file_release(file->memory);
  total_bytes -= sizeof *file + strlen(file->path);
  free(file);
}

struct address_space *address_space_create(void) {
  struct address_space *space = calloc(1, sizeof *space);
  if (space) space->references = 1;
  return space;
}

static void ancestry_release(struct ancestry *ancestry) {
  if (!ancestry || --ancestry->references) return;
  for (uint32_t i = 0; i < ancestry->count; i++) held_file_release(ancestry->items[i].owner.root);
  free(ancestry);
}

// The ancestry of a child of the space's owner. Null when out of memory.
static struct ancestry *ancestry_for_child(const struct address_space *space,
                                           uint64_t forked_at_ns) {
  uint32_t count = MIN(1 + (space->ancestry ? space->ancestry->count : 0), MAX_CODE_ANCESTORS);
  struct ancestry *ancestry = malloc(sizeof *ancestry + count * sizeof *ancestry->items);
  if (!ancestry) return NULL;
  *ancestry = (struct ancestry){1, count};
  for (uint32_t i = 0; i < count; i++) {
    ancestry->items[i] = i ? space->ancestry->items[i - 1]
                           : (struct ancestor){space->owner, {forked_at_ns, forked_at_ns}};
    held_file_retain(ancestry->items[i].owner.root);
  }
  return ancestry;
}

void address_space_release(struct address_space *space) {
  if (!space || --space->references) return;
  for (uint32_t i = 0; i < space->count; i++) mapped_file_release(space->mappings[i].file);
  held_file_release(space->owner.root);
  ancestry_release(space->ancestry);
  total_bytes -= space->capacity * sizeof(struct mapping);
  free(space);
}

static bool make_writable(struct address_space **space, uint32_t extra) {
  struct address_space *old = *space;
  if (old->references == 1 && old->count + extra <= old->capacity) return true;
  if (old->references > 1 && !is_affordable(old, "")) return false;
  uint32_t capacity = old->count + old->count / 4 + extra * 4;
  struct address_space *copy = malloc(sizeof *copy + capacity * sizeof(struct mapping));
  if (!copy) return false;
  memcpy(copy, old, sizeof *old + old->count * sizeof(struct mapping));
  copy->references = 1;
  copy->capacity = capacity;
  total_bytes += capacity * sizeof(struct mapping);
  held_file_retain(copy->owner.root);
  if (copy->ancestry) copy->ancestry->references++;
  for (uint32_t i = 0; i < copy->count; i++)
    if (copy->mappings[i].file) copy->mappings[i].file->references++;
  address_space_release(old);
  *space = copy;
  return true;
}

uint32_t address_space_first_after(const struct address_space *space, uint64_t address) {
  return FIRST_INDEX_WHERE(i, space->count, space->mappings[i].end > address);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address) {
  uint32_t index = address_space_first_after(space, address);
  bool is_inside = index < space->count && space->mappings[index].start <= address;
  return is_inside ? &space->mappings[index] : NULL;
}

bool address_space_has(const struct address_space *space, const struct mapping_report *report) {
  const struct mapping *old = address_space_find(space, report->start);
  return old && old->file && old->start == report->start && old->end == report->end &&
         old->offset == report->offset &&
         !memcmp(&old->file->identity, &report->identity, sizeof report->identity);
}

uint64_t address_space_find_vdso(const struct address_space *space) {
  for (uint32_t i = space->count; i--;)
    if (space->mappings[i].kind == MAPPING_VDSO) return space->mappings[i].start;
  return 0;
}

static void insert(struct address_space *space, uint32_t index, struct mapping mapping) {
  memmove(&space->mappings[index + 1], &space->mappings[index],
          (space->count++ - index) * sizeof mapping);
  space->mappings[index] = mapping;
}

// Makes the address a boundary between mappings, and returns the index of the one above it.
static uint32_t split(struct address_space *space, uint64_t address) {
  uint32_t index = address_space_first_after(space, address);
  if (index == space->count || space->mappings[index].start >= address) return index;
  struct mapping upper = space->mappings[index];
  upper.offset += address - upper.start;
  upper.start = space->mappings[index].end = address;
  if (upper.file) upper.file->references++;
  insert(space, index + 1, upper);
  return index + 1;
}

bool address_space_unmap(struct address_space **writable, uint64_t start, uint64_t end) {
  if (start >= end || !make_writable(writable, 3)) return false;
  struct address_space *space = *writable;
  uint32_t first = split(space, start), last = split(space, end);
  for (uint32_t i = first; i < last; i++) mapped_file_release(space->mappings[i].file);
  memmove(&space->mappings[first], &space->mappings[last],
          (space->count - last) * sizeof(struct mapping));
  space->count -= last - first;
  return true;
}

static enum mapping_kind kind_of(const struct mapping_report *report) {
  if (!report->identity.inode)
    return strcmp(report->path, "[vdso]") ? MAPPING_ANONYMOUS : MAPPING_VDSO;
  // Shared anonymous memory has an inode.
  static const char *const anonymous[] = {"/dev/zero", "/anon_hugepage", "/SYSV", "[anon"};
  for (size_t i = 0; i < COUNT_OF(anonymous); i++)
    if (text_starts_with(report->path, anonymous[i])) return MAPPING_ANONYMOUS;
  // libhugetlbfs copies a program's segments, with its ELF header, into such a file.
  return strstr(report->path, "/libhugetlbfs.tmp.") ? MAPPING_ANONYMOUS : MAPPING_FILE;
}

struct mapped_file *mapped_file_create(const struct mapping_report *report, uint64_t serial,
                                       uint64_t mapped_at_ns) {
  static const char deleted[] = " (deleted)";
  size_t length = strlen(report->path), suffix = sizeof deleted - 1;
  if (length > suffix && !strcmp(report->path + length - suffix, deleted)) length -= suffix;
  struct mapped_file *file = calloc(1, sizeof *file + length + 1);
  if (!file) return NULL;
  uint64_t hash = hash_bytes(&report->identity, sizeof report->identity);
  *file = (struct mapped_file){serial, report->identity, hash, mapped_at_ns, .references = 1};
  memcpy(file->path, report->path, length);
  total_bytes += sizeof *file + length;
  return file;
}

static bool overlaps_file(const struct address_space *space, const struct mapping *mapping) {
  for (uint32_t i = address_space_first_after(space, mapping->start);
       i < space->count && space->mappings[i].start < mapping->end; i++) {
    if (space->mappings[i].file) return true;
  }
  return false;
}

static void note_generated(struct address_space *space, bool covers_file) {
  enum { EARLY_MAPPINGS = 4 };  // By then a runtime's JIT map is being watched.
  space->covered_files += covers_file;
  space->has_new_code |= ++space->generated_mappings <= EARLY_MAPPINGS || covers_file;
}

bool address_space_map(struct address_space **space, const struct mapping_report *report,
                       uint64_t serial, uint64_t mapped_at_ns) {
  struct mapping mapping = {report->start, report->end, report->offset, kind_of(report),
                            .is_shared = report->identity.inode};
  // A JIT compiler makes the same pages executable again and again.
  const struct mapping *old = address_space_find(*space, mapping.start);
  if (old && old->kind == MAPPING_ANONYMOUS && mapping.kind == MAPPING_ANONYMOUS &&
      old->is_shared == mapping.is_shared && old->end >= mapping.end) {
    return true;
  }
  bool is_generated = mapping.kind == MAPPING_ANONYMOUS
                          ? strcmp(report->path, "[vsyscall]") != 0
                          : strstr(report->path, " (deleted)") != NULL;
  bool covers_file = is_generated && overlaps_file(*space, &mapping);
  if (!address_space_unmap(space, mapping.start, mapping.end)) return false;
  if (is_generated) note_generated(*space, covers_file);
  if ((*space)->count >= MAX_MAPPINGS || !is_affordable(*space, report->path)) return false;
  if (mapping.kind == MAPPING_FILE) {
    mapping.file = mapped_file_create(report, serial, mapped_at_ns);
    if (!mapping.file) return false;
  }
  insert(*space, address_space_first_after(*space, mapping.start), mapping);
  return true;
}

bool address_space_set_owner(struct address_space **space, const struct space_owner *owner) {
  if (!make_writable(space, 0)) return false;
  if ((*space)->owner.pid && (*space)->owner.pid != owner->pid) {
    struct ancestry *ancestry = ancestry_for_child(*space, owner->started_at_ns);
    if (!ancestry) return false;
    ancestry_release((*space)->ancestry);
    (*space)->ancestry = ancestry;
  }
  held_file_retain(owner->root);
  held_file_release((*space)->owner.root);
  (*space)->owner = *owner;
  return true;
}
