// The cache's folder: where it lies, who may use it, and how large it gets. Its file system may
// hang, so only helper processes and `tperf doctor` call these, each from one thread.
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "src/base/error.h"

#define CACHE_VARIABLE "TPERF_CACHE"

struct cache_folder {
  int fd;  // Negative if there is none, or if it has yet to be made.
  char path[PATH_MAX];
  dev_t device;
  uint64_t limit_bytes;
};

// False, with the reason, if there is to be no cache. Without `creates` nothing changes, and a
// folder that could be made counts.
bool cache_folder_open(struct cache_folder *folder, bool creates, struct error *error);
void cache_folder_close(struct cache_folder *folder);
#define AUTO_CACHE_FOLDER __attribute__((cleanup(cache_folder_close)))

// Whether the user has turned the cache off.
bool cache_folder_is_off(void);

// An entry's name is 16 hexadecimal digits and this. We count and remove no other file.
#define CACHE_ENTRY_SUFFIX ".entry"

uint64_t cache_folder_used_bytes(const struct cache_folder *folder);

// Removes the entries that were used longest ago, until `bytes` more fit. False if they cannot.
bool cache_folder_make_room(const struct cache_folder *folder, uint64_t bytes);

// A thread blocks this signal while it waits for the cache. /proc shows that, so the owner of a
// helper that hangs can tell whether it would do better without the cache.
enum { CACHE_WAIT_SIGNAL = SIGUSR1 };

sigset_t cache_wait_begin(void);
void cache_wait_end(const sigset_t *former);
// Until the end of the block.
#define WAITING_FOR_CACHE \
  __attribute__((cleanup(cache_wait_end))) UNUSED const sigset_t former_mask = cache_wait_begin()
