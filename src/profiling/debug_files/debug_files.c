#include "src/profiling/debug_files/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>

#include "src/base/cursor.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/debug_files/symbol_folders.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUM_BYTES (UINT64_C(4) << 30)

struct wanted {
  struct debug_search *search;
  struct build_id build_id;
  char hex[2 * MAX_BUILD_ID_BYTES + 1];
  const char *link;  // The name in the binary's debug link, or null.
  GElf_Word checksum;
  const struct elf_file *binary;
  struct elf_file *found;
};

static bool has_checksum(const struct elf_file *file, uint32_t checksum) {
  if (file->size > MAX_CHECKSUM_BYTES) return false;
  uint8_t block[64 * KIB];
  uLong sum = crc32(0, NULL, 0);
  ssize_t size;
  for (off_t at = 0; (size = pread(file->fd, block, sizeof block, at)) > 0; at += size) {
    sum = crc32(sum, block, size);
  }
  return sum == checksum;
}

static bool matches(const struct wanted *wanted, const struct elf_file *file) {
  if (!elf_file_has_names(file)) return false;
  if (!wanted->build_id.size) return wanted->link && has_checksum(file, wanted->checksum);
  return !memcmp(&wanted->build_id, &file->build_id, sizeof file->build_id);
}

PRINTF_LIKE(3) static bool try(const struct wanted *wanted, int root, const char *format, ...) {
  char path[PATH_MAX];
  int length = CALL_WITH_FORMAT(vsnprintf, path, sizeof path);
  if (length >= (int)sizeof path || !elf_file_open(wanted->found, file_finder_open(root, path))) {
    return false;
  }
  if (matches(wanted, wanted->found)) return true;
  elf_file_close(wanted->found);
  return false;
}

static bool try_folder(const struct wanted *wanted, int root, const char *folder) {
  const char *path = wanted->search->path, *hex = wanted->hex;
  int parent = (int)(text_last_path_part(path) - path);
  if (*hex && try(wanted, root, "%s/.build-id/%.2s/%s.debug", folder, hex, hex + 2)) return true;
  return wanted->link && try(wanted, root, "%s/%.*s%s", folder, parent, path, wanted->link);
}

static bool try_beside(const struct wanted *wanted, int root) {
  const char *path = wanted->search->path, *link = wanted->link;
  int parent = (int)(text_last_path_part(path) - path);
  return link && (try(wanted, root, "%.*s%s", parent, path, link) ||
                  try(wanted, root, "%.*s.debug/%s", parent, path, link));
}

// Whether the mapped file lies at the same path in our own root. If it does not, the process must
// not be able to make us look in that folder.
static bool is_in_our_root(const struct wanted *wanted) {
  if (!wanted->search->rights) return true;
  AUTO_CLOSE int fd = wanted->link ? file_finder_open(-1, wanted->search->path) : -1;
  struct stat ours, its;
  return fd >= 0 && !fstat(fd, &ours) && !fstat(wanted->binary->fd, &its) &&
         ours.st_dev == its.st_dev && ours.st_ino == its.st_ino;
}

static bool note_if_ours(const struct wanted *wanted, bool is_found) {
  return wanted->found->is_from_our_folders = is_found;
}

// A process chooses its build id and its links, so they must not lead to another user's secrets.
static bool try_usual_places(const struct wanted *wanted) {
  int root = wanted->search->root;
  cap_t own = file_rights_assume(wanted->search->rights);
  bool is_found =
      (root >= 0 && (try_folder(wanted, root, DEBUG_FOLDER) || try_beside(wanted, root))) ||
      note_if_ours(wanted, try_folder(wanted, -1, DEBUG_FOLDER)) ||
      (is_in_our_root(wanted) && try_beside(wanted, -1));
  file_rights_resume(own);
  return is_found;
}

static bool try_extra_folders(const struct wanted *wanted) {
  const char *path = wanted->search->path, *name = text_last_path_part(path);
  AUTO_FREE char *folders = strdup(wanted->search->folders);
  char *rest = folders;
  for (const char *folder; (folder = strsep(&rest, ":"));) {
    if (!*folder) continue;
    if (try_folder(wanted, -1, folder) ||
        (wanted->link && try(wanted, -1, "%s/%s", folder, wanted->link)) ||
        try(wanted, -1, "%s/%s.debug", folder, name) || try(wanted, -1, "%s/%s", folder, name) ||
        try(wanted, -1, "%s/%s", folder, path) ||
        try(wanted, -1, "%s/%s/debuginfo", folder, wanted->hex)) {
      return true;
    }
  }
  return false;
}

// The places and their order are those of debuginfod-client-config(7).
static bool try_debuginfod_cache(const struct wanted *wanted) {
  const char *hex = wanted->hex, *chosen = getenv("DEBUGINFOD_CACHE_PATH");
  const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME") ?: "";
  if (!*hex) return false;
  if (chosen) return try(wanted, -1, "%s/%s/debuginfo", chosen, hex);
  return try(wanted, -1, "%s/.debuginfod_client_cache/%s/debuginfo", home, hex) ||
         (cache && try(wanted, -1, "%s/debuginfod_client/%s/debuginfo", cache, hex)) ||
         try(wanted, -1, "%s/.cache/debuginfod_client/%s/debuginfo", home, hex);
}

// This search is the slowest, so it comes last. It also betters a file that has only symbols.
static bool try_any_name(const struct wanted *wanted) {
  struct symbol_folders_match match =
      symbol_folders_find(wanted->search->folders, &wanted->build_id);
  if (!match.path && !wanted->found->elf && match.was_cut)
    wanted->search->problem =
        "the symbol folders are too large to search whole; give a narrower one, or name the file "
        "by its build id";
  if (!match.path || (wanted->found->elf && !match.has_dwarf)) return wanted->found->elf;
  elf_file_close(wanted->found);
  return note_if_ours(wanted, try(wanted, -1, "%s", match.path));
}

static bool try_everywhere(struct wanted *wanted) {
  for (size_t i = 0; i < wanted->build_id.size; i++) {
    snprintf(&wanted->hex[2 * i], 3, "%02x", wanted->build_id.bytes[i]);
  }
  bool is_found = note_if_ours(wanted, try_extra_folders(wanted)) || try_usual_places(wanted) ||
                  note_if_ours(wanted, try_debuginfod_cache(wanted));
  return (is_found && elf_file_has_dwarf(wanted->found)) || try_any_name(wanted);
}

bool debug_files_open_separate(struct debug_search *search, const struct elf_file *binary,
                               struct elf_file *debug) {
  struct wanted wanted = {
      .search = search, .build_id = binary->build_id, .binary = binary, .found = debug};
  if (binary->elf) wanted.link = dwelf_elf_gnu_debuglink(binary->elf, &wanted.checksum);
  if (wanted.link && strchr(wanted.link, '/')) wanted.link = NULL;
  return try_everywhere(&wanted);
}

bool debug_files_open_embedded(const struct elf_file *binary, struct elf_file *debug) {
  struct elf_bytes packed = elf_file_section(binary, ".gnu_debugdata");
  if (!packed.data) return false;
  // Only the pages that are written to take memory.
  AUTO_FREE uint8_t *bytes = malloc(MAX_SECTION_BYTES);
  uint64_t memory_limit = MAX_SECTION_BYTES;
  size_t read = 0, size = 0;
  return bytes &&
         lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.data, &read, packed.size, bytes,
                                   &size, MAX_SECTION_BYTES) == LZMA_OK &&
         elf_file_open(debug, file_in_memory("symbols", bytes, size));
}

// With no link in it, as seen from our root.
static void read_real_path(int fd, char path[PATH_MAX]) {
  char link[64];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, path, PATH_MAX - 1);
  path[MAX(length, 0)] = '\0';
}

// A path in a file is followed in the root where that file was found.
static bool try_named(const struct wanted *wanted, const struct elf_file *file, const char *name) {
  const struct debug_search *search = wanted->search;
  bool is_ours = file->is_from_our_folders || !search->rights;
  if (!is_ours && search->root < 0) return false;
  char path[PATH_MAX], root[PATH_MAX] = "";
  read_real_path(file->fd, path);
  if (!is_ours) read_real_path(search->root, root);
  const char *below = path + (strlen(root) > 1 && text_starts_with(path, root) ? strlen(root) : 0);
  int parent = *name == '/' ? 0 : (int)(text_last_path_part(below) - below);
  cap_t own = file_rights_assume(search->rights);
  bool is_found = try(wanted, is_ours ? -1 : search->root, "%.*s%s", parent, below, name);
  file_rights_resume(own);
  return is_found;
}

struct build_id debug_files_shared_id(const struct elf_file *debug) {
  struct elf_bytes link = elf_file_section(debug, ".gnu_debugaltlink");
  struct cursor cursor = cursor_over(link.data, link.size);
  cursor_string(&cursor);  // The file's name.
  if (cursor.failed || cursor.left > MAX_BUILD_ID_BYTES) return (struct build_id){0};
  struct build_id id = {.size = cursor.left};
  cursor_read(&cursor, id.bytes, id.size);
  return id;
}

bool debug_files_open_shared(struct debug_search *search, const struct elf_file *debug,
                             struct elf_file *shared) {
  struct wanted wanted = {
      .search = search, .build_id = debug_files_shared_id(debug), .found = shared};
  if (!wanted.build_id.size) return false;
  const char *name = (const char *)elf_file_section(debug, ".gnu_debugaltlink").data;
  return try_named(&wanted, debug, name) || try_everywhere(&wanted);
}
