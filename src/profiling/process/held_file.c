#include "src/profiling/process/held_file.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "src/base/macros.h"
#include "src/profiling/process/background_close.h"

// A desktop has about two thousand distinct libraries in use.
enum { MAX_HELD_FILES = 2048 };

struct held_file {
  struct held_files *files;
  uint64_t key;
  uint32_t references;
  int fd;
  int companion;
  TAILQ_ENTRY(held_file) link;
};

void held_files_init(struct held_files *files) {
  struct rlimit descriptors = {0};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  *files = (struct held_files){.limit = MIN(MAX_HELD_FILES, descriptors.rlim_cur / 8 + 1)};
  TAILQ_INIT(&files->open);
  uv_mutex_init(&files->mutex);
}

void held_files_deinit(struct held_files *files) {
  hash_map_deinit(&files->by_key);
  uv_mutex_destroy(&files->mutex);
}

static void close_held(struct held_file *file) {
  struct held_files *files = file->files;
  if (file->fd < 0) return;
  hash_map_remove(&files->by_key, file->key);
  TAILQ_REMOVE(&files->open, file, link);
  uv_mutex_lock(&files->mutex);
  int fd = take_fd(&file->fd);
  uv_mutex_unlock(&files->mutex);
  // Ours may be the last hold on a mount, whose end waits for its file system.
  background_close(&fd);
  background_close(&file->companion);
}

struct held_file *held_files_find(struct held_files *files, uint64_t key) {
  return held_file_retain(hash_map_get(&files->by_key, key));
}

// A file has other ways to it, and a process's debug files and JIT map have none but its root.
static struct held_file *least_needed(const struct held_files *files) {
  struct held_file *file;
  TAILQ_FOREACH(file, &files->open, link) {
    if (file->companion < 0) return file;
  }
  return TAILQ_FIRST(&files->open);
}

struct held_file *held_files_add(struct held_files *files, uint64_t key, int fd, int companion) {
  if (fd >= 0 && files->by_key.count >= files->limit) close_held(least_needed(files));
  struct held_file *file = fd >= 0 ? malloc(sizeof *file) : NULL;
  if (!file || !hash_map_put(&files->by_key, key, file)) {
    free(file);
    close_at(&fd);
    close_at(&companion);
    return NULL;
  }
  *file = (struct held_file){files, key, .references = 1, .fd = fd, .companion = companion};
  TAILQ_INSERT_TAIL(&files->open, file, link);
  return file;
}

struct held_file *held_file_retain(struct held_file *file) {
  if (file) file->references++;
  return file;
}

void held_file_release(struct held_file *file) {
  if (!file || --file->references) return;
  close_held(file);
  free(file);
}

int held_file_duplicate(struct held_file *file) {
  if (!file) return -1;
  uv_mutex_lock(&file->files->mutex);
  int copy = file->fd < 0 ? -1 : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
  uv_mutex_unlock(&file->files->mutex);
  return copy;
}
