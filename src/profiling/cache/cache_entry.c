#include "src/profiling/cache/cache_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "src/base/file.h"
#include "src/profiling/cache/cache_folder.h"

#define MAX_RECORD_BYTES (1024 * MIB)
enum { CHECKSUMS_OFFSET = 4096, COPY_BYTES = 64 * 1024 };

struct record_header {
  uint64_t id;
  uint64_t size;
  uint64_t checksum;      // Of the bytes that follow.
  uint64_t own_checksum;  // Of the fields above.
};
_Static_assert(sizeof(struct record_header) == CACHE_RECORD_OVERHEAD_BYTES, "");

static bool read_at(const struct cache_entry *entry, void *out, size_t size, uint64_t offset) {
  return pread(entry->fd, out, size, (off_t)offset) == (ssize_t)size;
}

// Follows no link and enters no mount. We set the time of access ourselves.
static int open_in(int folder, const char *name, bool creates) {
  struct open_how how = {.flags = O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOATIME |
                                  (creates ? O_CREAT | O_EXCL : 0),
                         .mode = creates ? S_IRUSR | S_IWUSR : 0,
                         .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
  return (int)syscall(SYS_openat2, folder, name, &how, sizeof how);
}

static bool is_ours_with_key(struct cache_entry *entry, const struct cache_key *key) {
  struct stat status;
  struct cache_key found;
  if (fstat(entry->fd, &status) || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO))) {
    return false;
  }
  entry->size = status.st_size;
  return read_at(entry, &found, sizeof found, 0) && !memcmp(&found, key, sizeof found);
}

static bool open_or_make(struct cache_entry *entry, const struct cache_folder *folder,
                         const struct cache_key *key) {
  char name[32];
  snprintf(name, sizeof name, "%016" PRIx64 CACHE_ENTRY_SUFFIX, entry->seed);
  entry->fd = open_in(folder->fd, name, false);
  if (entry->fd >= 0 && is_ours_with_key(entry, key)) return true;
  if (entry->fd >= 0 || errno != ENOENT) unlinkat(folder->fd, name, 0);
  close_at(&entry->fd);
  if (!cache_folder_make_room(folder, sizeof *key)) return false;
  entry->fd = open_in(folder->fd, name, true);
  entry->size = sizeof *key;
  if (entry->fd >= 0 && file_write_all(entry->fd, key, sizeof *key)) return true;
  close_at(&entry->fd);
  return false;
}

static bool open_folder(struct cache_folder *folder) {
  WAITING_FOR_CACHE;
  struct error error;
  return cache_folder_open(folder, true, &error);
}

bool cache_entry_open(struct cache_entry *entry, const struct cache_user *user,
                      enum cache_kind kind, int file, int other) {
  *entry = (struct cache_entry){0};
  AUTO_CACHE_FOLDER struct cache_folder folder = {.fd = -1};
  struct cache_key key;
  if (!user || !open_folder(&folder) ||
      !cache_key_init(&key, kind, user->uid, file, other, folder.device))
    return false;
  WAITING_FOR_CACHE;
  entry->seed = XXH3_64bits(&key, sizeof key);
  entry->is_open = open_or_make(entry, &folder, &key);
  if (entry->is_open) futimens(entry->fd, (struct timespec[]){{0, UTIME_NOW}, {0, UTIME_OMIT}});
  return entry->is_open;
}

void cache_entry_close(struct cache_entry *entry) {
  if (!entry->is_open) return;
  WAITING_FOR_CACHE;
  close(entry->fd);
  hash_map_deinit(&entry->records);
  *entry = (struct cache_entry){0};
}

bool cache_entry_reserve(struct cache_entry *entry, uint64_t bytes) {
  enum { USED_ENTRY_BYTES = 4096, MINOR_SHARE = 128 };
  if (!entry->is_open) return false;
  WAITING_FOR_CACHE;
  AUTO_CACHE_FOLDER struct cache_folder folder = {.fd = -1};
  if (!open_folder(&folder)) return false;
  // Most runs add little or nothing to an entry with records, and making room takes a look at all.
  bool is_minor = entry->size > USED_ENTRY_BYTES && bytes <= folder.limit_bytes / MINOR_SHARE;
  if (!is_minor && !cache_folder_make_room(&folder, bytes)) return false;
  entry->room_bytes = bytes;
  return true;
}

static uint64_t checksum_of_header(const struct cache_entry *entry,
                                   const struct record_header *header) {
  return XXH3_64bits_withSeed(header, offsetof(struct record_header, own_checksum), entry->seed);
}

static bool read_header(const struct cache_entry *entry, uint64_t offset,
                        struct record_header *header) {
  return read_at(entry, header, sizeof *header, offset) &&
         header->own_checksum == checksum_of_header(entry, header) &&
         header->size <= MAX_RECORD_BYTES && offset + sizeof *header + header->size <= entry->size;
}

// Records after a bad one could not be found. Those of another run may go too, which costs it time.
static void cut_at(struct cache_entry *entry, uint64_t offset) {
  if (offset < entry->size && !ftruncate(entry->fd, (off_t)offset)) entry->size = offset;
}

static void list_records(struct cache_entry *entry) {
  entry->has_listed_records = true;
  uint64_t offset = sizeof(struct cache_key);
  for (struct record_header header; offset < entry->size && read_header(entry, offset, &header);
       offset += sizeof header + header.size) {
    hash_map_put(&entry->records, header.id, (void *)(uintptr_t)offset);  // NOLINT(*-int-to-ptr)
  }
  cut_at(entry, offset);
}

// Returns the offset of the record's bytes, or zero.
static uint64_t find_record(struct cache_entry *entry, uint64_t id, struct record_header *header) {
  if (!entry->has_listed_records) list_records(entry);
  uint64_t offset = (uintptr_t)hash_map_get(&entry->records, id);
  return offset && read_header(entry, offset, header) && header->id == id ? offset + sizeof *header
                                                                          : 0;
}

void cache_entry_drop(struct cache_entry *entry, uint64_t id) {
  WAITING_FOR_CACHE;
  uint64_t offset = (uintptr_t)hash_map_remove(&entry->records, id);
  if (offset) cut_at(entry, offset);
}

bool cache_entry_read(struct cache_entry *entry, uint64_t id, struct buffer *record) {
  if (!entry->is_open) return false;
  WAITING_FOR_CACHE;
  struct record_header header;
  uint64_t offset = find_record(entry, id, &header);
  buffer_clear(record);
  uint8_t *room = offset ? buffer_room(record, header.size) : NULL;
  if (!room) return false;
  if (!read_at(entry, room, header.size, offset) ||
      XXH3_64bits(room, header.size) != header.checksum) {
    cache_entry_drop(entry, id);
    return false;
  }
  record->size = header.size;
  return true;
}

// In small pieces, which stay in the CPU's cache for their checksum and need no new pages.
static bool copy_record(const struct cache_entry *entry, const struct record_header *header,
                        uint64_t offset, int out) {
  XXH3_state_t *state = XXH3_createState();
  bool is_whole = state && XXH3_64bits_reset(state) == XXH_OK;
  uint8_t piece[COPY_BYTES];
  for (uint64_t done = 0; is_whole && done < header->size; done += sizeof piece) {
    size_t size = MIN(sizeof piece, header->size - done);
    is_whole = read_at(entry, piece, size, offset + done) && file_write_all(out, piece, size) &&
               XXH3_64bits_update(state, piece, size) == XXH_OK;
  }
  is_whole = is_whole && XXH3_64bits_digest(state) == header->checksum;
  XXH3_freeState(state);
  return is_whole;
}

int cache_entry_read_as_file(struct cache_entry *entry, uint64_t id, const char *name) {
  if (!entry->is_open) return -1;
  WAITING_FOR_CACHE;
  struct record_header header;
  uint64_t offset = find_record(entry, id, &header);
  AUTO_CLOSE int fd = offset ? memfd_create(name, MFD_CLOEXEC) : -1;
  if (fd < 0) return -1;
  if (copy_record(entry, &header, offset, fd)) return take_fd(&fd);
  cache_entry_drop(entry, id);
  return -1;
}

// One call appends the whole record, so those of two runs do not mix.
void cache_entry_add(struct cache_entry *entry, uint64_t id, const void *bytes, size_t size) {
  struct record_header header = {id, .size = size};
  if (sizeof header + size > entry->room_bytes || size > MAX_RECORD_BYTES) return;
  WAITING_FOR_CACHE;
  header.checksum = XXH3_64bits(bytes, size);
  header.own_checksum = checksum_of_header(entry, &header);
  struct iovec parts[] = {{&header, sizeof header}, {(void *)bytes, size}};
  ssize_t written = pwritev2(entry->fd, parts, COUNT_OF(parts), 0, RWF_APPEND);
  entry->room_bytes = written == (ssize_t)(sizeof header + size) ? entry->room_bytes - written : 0;
}

void cache_entry_add_file(struct cache_entry *entry, uint64_t id, int fd) {
  struct stat status;
  if (!entry->is_open || fstat(fd, &status) ||
      !cache_entry_reserve(entry, sizeof(struct record_header) + status.st_size)) {
    return;
  }
  size_t mapped_bytes = MAX(status.st_size, 1);
  void *bytes = mmap(NULL, mapped_bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (bytes == MAP_FAILED) return;
  cache_entry_add(entry, id, bytes, status.st_size);
  munmap(bytes, mapped_bytes);
}

static uint64_t checksum_offset(uint64_t block) {
  return CHECKSUMS_OFFSET + block * sizeof(uint64_t);
}

uint64_t cache_entry_block_offset(uint64_t block) {
  return checksum_offset(CACHE_MAX_BLOCKS) + block * CACHE_BLOCK_BYTES;
}

bool cache_entry_hold_blocks(struct cache_entry *entry, uint64_t count) {
  uint64_t size = cache_entry_block_offset(count);
  if (entry->size >= size) return true;
  WAITING_FOR_CACHE;
  if (!cache_entry_reserve(entry, size - entry->size) || ftruncate(entry->fd, (off_t)size))
    return false;
  entry->size = size;
  return true;
}

static uint64_t checksum_of_block(const struct cache_entry *entry, uint64_t block,
                                  const uint8_t *bytes, size_t size) {
  return XXH3_64bits(bytes, size) ^ hash_mix(entry->seed + block);
}

bool cache_entry_write_blocks(struct cache_entry *entry, uint64_t first, const uint8_t *bytes,
                              size_t size) {
  uint64_t start = cache_entry_block_offset(first);
  WAITING_FOR_CACHE;
  if (pwrite(entry->fd, bytes, size, (off_t)start) != (ssize_t)size) return false;
  for (uint64_t done = 0, block = first; done < size; done += CACHE_BLOCK_BYTES, block++) {
    uint64_t sum =
        checksum_of_block(entry, block, bytes + done, MIN(size - done, CACHE_BLOCK_BYTES));
    if (pwrite(entry->fd, &sum, sizeof sum, (off_t)checksum_offset(block)) != sizeof sum)
      return false;
  }
  return true;
}

// Zero if there is none.
static uint64_t stored_checksum(const struct cache_entry *entry, uint64_t block) {
  uint64_t sum;
  return read_at(entry, &sum, sizeof sum, checksum_offset(block)) ? sum : 0;
}

bool cache_entry_has_block(const struct cache_entry *entry, uint64_t block) {
  WAITING_FOR_CACHE;
  return stored_checksum(entry, block);
}

bool cache_entry_is_block(const struct cache_entry *entry, uint64_t block, const uint8_t *bytes,
                          size_t size) {
  return stored_checksum(entry, block) == checksum_of_block(entry, block, bytes, size);
}

bool cache_entry_read_block(const struct cache_entry *entry, uint64_t block, uint8_t *bytes,
                            size_t size) {
  WAITING_FOR_CACHE;
  return cache_entry_has_block(entry, block) &&
         read_at(entry, bytes, size, cache_entry_block_offset(block)) &&
         cache_entry_is_block(entry, block, bytes, size);
}
