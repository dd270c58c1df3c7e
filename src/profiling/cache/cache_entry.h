// An entry of the cache is one file: its key, and then records or blocks. Each of those has a
// checksum, and what fails it counts as missing and is written again. So there are no locks, and a
// writer may be killed at any time. An open entry still works once its helper has no privileges.
#pragma once

#include <errno.h>

#include "src/base/buffer.h"
#include "src/base/hash_map.h"
#include "src/profiling/cache/cache_key.h"

// Whose entry is wanted. Null stands for a request that is to use no cache.
struct cache_user {
  uid_t uid;
};

// All zeros is a closed entry, in which nothing is found and to which nothing is added.
struct cache_entry {
  bool is_open;
  int fd;
  uint64_t seed;            // Of its checksums.
  uint64_t size;            // As far as we know it.
  uint64_t room_bytes;      // By which it may still grow.
  struct hash_map records;  // Their offsets, by id.
  bool has_listed_records;
};

// Opens or makes the entry for one file or two. `other` may be -1.
bool cache_entry_open(struct cache_entry *entry, const struct cache_user *user,
                      enum cache_kind kind, int file, int other);
void cache_entry_close(struct cache_entry *entry);
#define AUTO_CACHE_ENTRY __attribute__((cleanup(cache_entry_close)))

// Lets the entry grow by so much. This takes the rights with which it was opened.
bool cache_entry_reserve(struct cache_entry *entry, uint64_t bytes);

// Records are of any size, and are appended in any order.

// What a record takes beside its bytes.
enum { CACHE_RECORD_OVERHEAD_BYTES = 32 };

// Replaces the buffer's contents with the record.
bool cache_entry_read(struct cache_entry *entry, uint64_t id, struct buffer *record);
// Returns a memory file with the record, or -1.
int cache_entry_read_as_file(struct cache_entry *entry, uint64_t id, const char *name);
// For a record that passed its checksum, and not its reader's checks.
void cache_entry_drop(struct cache_entry *entry, uint64_t id);
// Our readers go on without what they had no memory for or could not read, and only errno shows
// that. Clear it before deriving a record, and add the record only if this holds afterwards.
static inline bool cache_entry_may_keep(void) { return !errno; }
void cache_entry_add(struct cache_entry *entry, uint64_t id, const void *bytes, size_t size);
// Adds the contents of a memory file, and reserves the room for them.
void cache_entry_add_file(struct cache_entry *entry, uint64_t id, int fd);

// Blocks have fixed places, so that they can be mapped. Whoever writes one writes the same bytes.

enum { CACHE_BLOCK_BYTES = 64 * 1024 };  // A multiple of every size of page.

// Makes the entry large enough for so many blocks. This takes the rights with which it was opened.
bool cache_entry_hold_blocks(struct cache_entry *entry, uint64_t count);
// Where a block lies in the file.
uint64_t cache_entry_block_offset(uint64_t block);
// Writes blocks from `first` on. The last may be short.
bool cache_entry_write_blocks(struct cache_entry *entry, uint64_t first, const uint8_t *bytes,
                              size_t size);
bool cache_entry_read_block(const struct cache_entry *entry, uint64_t block, uint8_t *bytes,
                            size_t size);
// Whether a block was ever written. It may have been damaged since.
bool cache_entry_has_block(const struct cache_entry *entry, uint64_t block);
// Whether these are the bytes that were written as the block.
bool cache_entry_is_block(const struct cache_entry *entry, uint64_t block, const uint8_t *bytes,
                          size_t size);

enum { CACHE_MAX_BLOCKS = 64 * 1024 - 512 };  // Their checksums lie between the key and the first.
