#include "src/profiling/debug_files/symbol_folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/buffer.h"
#include "src/base/clock.h"
#include "src/base/hash_map.h"
#include "src/base/vector.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/elf/elf_file.h"

// The unwinder waits for the search, and gives a helper 10 s for all of a file.
#define MAX_SEARCH_NS (3 * NS_PER_S)
enum {
  MAX_ENTRIES = 100 * 1000,
  // An index is used for this many times as long as it took to make. So a small folder is always
  // seen as it is, and a large one costs a small share of the helper's time.
  INDEX_LIFETIME_FACTOR = 20,
};

struct indexed_file {
  bool has_dwarf;
  char path[];
};

struct folder_index {
  uint64_t folders_hash;
  struct hash_map files;  // By the hash of their build ids.
  uint64_t expires_at_ns;
  bool was_cut;
};

struct search {
  struct folder_index *index;
  VECTOR(char *) queue;  // Of folders. The shallowest come first, in case we meet a limit.
  size_t entries;
  uint64_t deadline_ns;
};

static void add_file(struct folder_index *index, const char *path) {
  AUTO_ELF_FILE struct elf_file file;
  if (!elf_file_open(&file, file_finder_open(-1, path)) || !file.build_id.size ||
      !elf_file_has_names(&file)) {
    return;
  }
  uint64_t key = hash_bytes(&file.build_id, sizeof file.build_id);
  const struct indexed_file *known = hash_map_get(&index->files, key);
  bool has_dwarf = elf_file_has_dwarf(&file);
  if (known && known->has_dwarf >= has_dwarf) return;
  AUTO_BUFFER struct buffer entry = {0};
  if (buffer_append(&entry, &has_dwarf, sizeof has_dwarf) && buffer_append_string(&entry, path))
    hash_map_put_copy(&index->files, key, entry.data, entry.size);
}

static void add_to_queue(struct search *search, const char *folder) {
  char *copy = strdup(folder);
  if (copy && !VECTOR_PUSH(&search->queue, copy)) free(copy);
}

// A link to a folder does not count, so the search stays in its tree and cannot go in circles.
static bool is_folder(DIR *parent, const struct dirent *entry) {
  struct stat status;
  if (entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
  return !fstatat(dirfd(parent), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
         S_ISDIR(status.st_mode);
}

static void search_folder(struct search *search, const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return;
  AUTO_BUFFER struct buffer scratch = {0};
  for (const struct dirent *entry; (entry = readdir(listing));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    if (++search->entries > MAX_ENTRIES || clock_ns(CLOCK_MONOTONIC) > search->deadline_ns) {
      search->index->was_cut = true;
      break;
    }
    const char *path = buffer_format(&scratch, "%s/%s", folder, entry->d_name);
    if (is_folder(listing, entry)) {
      add_to_queue(search, path);
    } else {
      add_file(search->index, path);
    }
  }
  closedir(listing);
}

static void make_index(struct folder_index *index, const char *folders) {
  hash_map_free_all(&index->files);
  index->was_cut = false;
  index->folders_hash = hash_bytes(folders, strlen(folders));
  uint64_t started_at_ns = clock_ns(CLOCK_MONOTONIC);
  struct search search = {index, .deadline_ns = started_at_ns + MAX_SEARCH_NS};
  AUTO_FREE char *copy = strdup(folders);
  for (char *rest = copy; rest;) add_to_queue(&search, strsep(&rest, ":"));
  for (size_t i = 0; i < search.queue.count; i++) {
    AUTO_FREE char *folder = search.queue.items[i];
    if (!index->was_cut) search_folder(&search, folder);
  }
  VECTOR_FREE(&search.queue);
  uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  index->expires_at_ns = now_ns + INDEX_LIFETIME_FACTOR * (now_ns - started_at_ns);
}

struct symbol_folders_match symbol_folders_find(const char *folders, const struct build_id *id) {
  static struct folder_index index;  // Kept between requests, which one thread serves.
  if (!*folders || !id->size) return (struct symbol_folders_match){0};
  if (index.folders_hash != hash_bytes(folders, strlen(folders)) ||
      clock_ns(CLOCK_MONOTONIC) > index.expires_at_ns)
    make_index(&index, folders);
  const struct indexed_file *file = hash_map_get(&index.files, hash_bytes(id, sizeof *id));
  return (struct symbol_folders_match){file ? file->path : NULL, file && file->has_dwarf,
                                       index.was_cut};
}
