// Descriptors that keep a process's file or root reachable after the process has gone. They are
// O_PATH, so taking one never waits for a file system. Past a limit the oldest are closed, and
// their users fall back on paths. The loop thread owns them; any thread may duplicate one.
#pragma once

#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

#include "src/base/hash_map.h"

struct held_file;

struct held_files {
  struct hash_map by_key;
  TAILQ_HEAD(, held_file) open;  // Oldest first.
  size_t limit;
  uv_mutex_t mutex;  // Orders closing against duplicating.
};

void held_files_init(struct held_files *files);
void held_files_deinit(struct held_files *files);

// Returns a new reference to what is held under the key, or null.
struct held_file *held_files_find(struct held_files *files, uint64_t key);

// Takes over both descriptors. `companion`, such as a root's mount namespace, is only kept open,
// and may be -1. Files with a companion are the last to be closed.
struct held_file *held_files_add(struct held_files *files, uint64_t key, int fd, int companion);

// These accept null.
struct held_file *held_file_retain(struct held_file *file);
void held_file_release(struct held_file *file);
int held_file_duplicate(struct held_file *file);
