#include "src/profiling/capture/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/macros.h"
#include "src/base/vector.h"

enum { MAX_STEPS = 4096 };  // A damaged file may have cycles.
enum { TYPES_PER_OFFSET = 32 };

struct section {
  size_t start;
  size_t read_end;
};

struct reader {
  int fd;
  uint8_t *file;
  size_t file_bytes;
  struct section types, names;
  VECTOR(uint32_t) type_offsets;  // Of the first in each run of types, from the id 1.
  uint32_t indexed_count;
  size_t indexed_bytes;
  uint32_t steps;
};

// Null unless the file has so many bytes at that offset in the section.
static inline const void *read_at(const struct reader *reader, struct section *section,
                                  size_t offset, size_t bytes) {
  size_t end = section->start + offset + bytes;
  for (ssize_t more; section->read_end < end; section->read_end += more) {
    size_t done = section->read_end;
    more = end > reader->file_bytes ? 0
                                    : pread(reader->fd, reader->file + done,
                                            MIN(reader->file_bytes - done, 4 * KIB), (off_t)done);
    if (more <= 0) return NULL;
  }
  return end <= reader->file_bytes ? reader->file + section->start + offset : NULL;
}

// Moves the offset on to the next type. Null at the end.
static inline const struct btf_type *take_type(struct reader *reader, size_t *offset) {
  // What follows a type's head: bytes for the type, and for each of its members.
  static const struct {
    uint8_t once, each;
  } tails[BTF_KIND_ENUM64 + 1] = {
      [BTF_KIND_INT] = {4, 0},    [BTF_KIND_ARRAY] = {12, 0},   [BTF_KIND_STRUCT] = {0, 12},
      [BTF_KIND_UNION] = {0, 12}, [BTF_KIND_ENUM] = {0, 8},     [BTF_KIND_FUNC_PROTO] = {0, 8},
      [BTF_KIND_VAR] = {4, 0},    [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_DECL_TAG] = {4, 0},
      [BTF_KIND_ENUM64] = {0, 12}};
  const struct btf_type *type = read_at(reader, &reader->types, *offset, sizeof *type);
  if (!type || btf_kind(type) >= COUNT_OF(tails)) return NULL;
  *offset += sizeof *type + tails[btf_kind(type)].once +
             (size_t)tails[btf_kind(type)].each * btf_vlen(type);
  return read_at(reader, &reader->types, 0, *offset) ? type : NULL;
}

// Takes the type that follows those taken so far.
static const struct btf_type *index_type(struct reader *reader) {
  size_t next = reader->indexed_bytes;
  const struct btf_type *type = take_type(reader, &next);
  if (!type || (reader->indexed_count % TYPES_PER_OFFSET == 0 &&
                !VECTOR_PUSH(&reader->type_offsets, reader->indexed_bytes)))
    return NULL;
  reader->indexed_bytes = next;
  reader->indexed_count++;
  return type;
}

static const struct btf_type *find_type(struct reader *reader, uint32_t id) {
  while (reader->indexed_count < id)
    if (!index_type(reader)) return NULL;
  if (!id) return NULL;
  size_t offset = reader->type_offsets.items[(id - 1) / TYPES_PER_OFFSET];
  for (uint32_t skipped = (id - 1) % TYPES_PER_OFFSET; skipped--;) take_type(reader, &offset);
  return take_type(reader, &offset);
}

static bool has_name(struct reader *reader, uint32_t offset, const char *name, size_t length) {
  const char *text = read_at(reader, &reader->names, offset, length + 1);
  return text && !memcmp(text, name, length) && !text[length];
}

// The type with this id lies at the offset `base`. Negative if the path leads nowhere from there.
// NOLINTNEXTLINE(misc-no-recursion): MAX_STEPS bounds it.
static int64_t follow(struct reader *reader, uint32_t id, int64_t base, const char *path) {
  const struct btf_type *type = reader->steps++ < MAX_STEPS ? find_type(reader, id) : NULL;
  if (type && (btf_is_ptr(type) || btf_is_typedef(type) || btf_is_mod(type)))
    return follow(reader, type->type, btf_is_ptr(type) ? 0 : base, path);
  size_t length = strcspn(path, ".");
  int64_t found = -1;
  for (int i = 0; found < 0 && type && btf_is_composite(type) && i < btf_vlen(type); i++) {
    const struct btf_member *member = btf_members(type) + i;
    int64_t offset = base + btf_member_bit_offset(type, i) / 8;
    if (!member->name_off) {
      found = follow(reader, member->type, offset, path);
    } else if (has_name(reader, member->name_off, path, length)) {
      found = path[length] ? follow(reader, member->type, offset, path + length + 1) : offset;
    }
  }
  return found;
}

static uint32_t find_struct(struct reader *reader, const char *name) {
  for (const struct btf_type *type; (type = index_type(reader));)
    if (btf_is_struct(type) && has_name(reader, type->name_off, name, strlen(name)))
      return reader->indexed_count;
  return 0;
}

bool kernel_types_find_offsets(const char *file, const char *const *paths, size_t count,
                               uint32_t *offsets) {
  struct btf_header head = {0};
  struct stat status;
  AUTO_CLOSE int fd = open(file, O_RDONLY | O_CLOEXEC);
  if (fd < 0 || fstat(fd, &status) || read(fd, &head, sizeof head) < 0) return false;
  size_t size = status.st_size, types = (size_t)head.hdr_len + head.type_off,
         names = (size_t)head.hdr_len + head.str_off;
  struct reader reader = {fd,
                          mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0),
                          size,
                          {types, size},
                          .names = {names, size}};
  if (reader.file == MAP_FAILED) {
    reader = (struct reader){
        fd,
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        size,
        {types, types},
        .names = {names, names}};
  }
  if (reader.file == MAP_FAILED) return false;
  uint32_t task =
      head.magic == BTF_MAGIC && types % 4 == 0 ? find_struct(&reader, "task_struct") : 0;
  int64_t offset = 0;
  for (size_t i = 0; i < count && offset >= 0; i++)
    offsets[i] = offset = follow(&reader, task, 0, paths[i]);
  VECTOR_FREE(&reader.type_offsets);
  munmap(reader.file, size);
  errno = ENODATA;
  return offset >= 0;
}
