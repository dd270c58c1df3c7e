// What an entry of the cache was derived from. A build id has no part in it, since whoever makes a
// file chooses that. A key is made from files that the helper has opened as it would with no cache,
// so an entry gives no process more than its own files would.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum cache_kind {
  CACHE_IMAGE,
  CACHE_RUN_ONLY_IMAGE,
  CACHE_DERIVED_RULES,
  CACHE_SECTIONS,  // Inflated DWARF.
  CACHE_UNITS,     // Tables of DWARF's units.
};

// What tells one version of a file from all others, on any file system and at any time.
struct file_version {
  uint64_t system_type;
  uint64_t system_id;
  uint64_t device;
  uint64_t inode;
  uint64_t generation;
  uint64_t size;
  uint64_t born_ns;
  uint64_t modified_ns;
  uint64_t changed_ns;       // Which no call can set.
  uint64_t content_hash[2];  // Only where the times cannot be relied on.
};

struct cache_key {
  uint64_t build;  // Of this program and its libraries.
  uint32_t kind;
  uint32_t user;  // Of the profiled process. So nobody can prepare an entry for another user.
  struct file_version files[2];
};

// `other` may be -1. False if a later change to either file might not show in the key.
bool cache_key_init(struct cache_key *key, enum cache_kind kind, uid_t user, int file, int other,
                    dev_t cache_device);
