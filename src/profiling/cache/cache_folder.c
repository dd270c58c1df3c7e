#include "src/profiling/cache/cache_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/vector.h"

#define DEFAULT_LIMIT_BYTES (2048 * MIB)
enum {
  MAX_ENTRIES = 4096,      // Making room takes a look at each.
  SHARE_OF_FREE_DISK = 4,  // The cache takes at most one part in so many of what would be free.
  // Other runs write too, so one look at the folder grants only one part in so many of the limits.
  SHARE_PER_LOOK = 16,
  NAME_DIGITS = 16,
};

// False if the variable is neither "off" nor a size.
static bool read_limit(uint64_t *bytes) {
  const char *text = getenv(CACHE_VARIABLE) ?: "";
  *bytes = *text ? 0 : DEFAULT_LIMIT_BYTES;
  if (!*text || !strcmp(text, "off") || !strcmp(text, "0")) return true;
  size_t digits = strspn(text, "0123456789");
  const char *unit = text + digits;
  if (!digits || digits > 9 || (strcmp(unit, "M") != 0 && strcmp(unit, "G") != 0)) return false;
  *bytes = strtoull(text, NULL, 10) * MIB * (*unit == 'G' ? KIB : 1);
  return true;
}

bool cache_folder_is_off(void) {
  uint64_t bytes;
  return read_limit(&bytes) && !bytes;
}

// Then the user's other programs could read what they may not, and write what we would trust.
static bool has_more_rights_than_user(void) {
  if (getuid() != geteuid() || getgid() != getegid()) return true;
  if (!geteuid()) return false;
  cap_t own = cap_get_proc(), none = cap_init();
  bool has_more = cap_compare(own, none);
  cap_free(none);
  cap_free(own);
  return has_more;
}

// The folder itself if it exists, and else the one in which it would be made.
static const char *nearest_existing(const char *path, char copy[PATH_MAX], struct stat *status) {
  snprintf(copy, PATH_MAX, "%s", path);
  if (!stat(copy, status)) return copy;
  const char *parent = errno == ENOENT ? dirname(copy) : NULL;
  return parent && !stat(parent, status) ? parent : NULL;
}

// sudo may keep the variables of the user who ran it, whose folders root must leave alone.
static bool take_base(char base[PATH_MAX], const char *start, const char *rest) {
  if (!start || *start != '/' || strlen(start) > PATH_MAX / 2) return false;
  snprintf(base, PATH_MAX, "%s%s", start, rest);
  char copy[PATH_MAX];
  struct stat status;
  return geteuid() || !nearest_existing(base, copy, &status) || !status.st_uid;
}

static bool could_make(const char *base) {
  char copy[PATH_MAX];
  struct stat status;
  const char *nearest = nearest_existing(base, copy, &status);
  return nearest && !access(nearest, W_OK | X_OK);
}

static bool fail_at(struct cache_folder *folder, const char *reason, struct error *error) {
  close_at(&folder->fd);
  return error_set(error, "%s: %s; set XDG_CACHE_HOME to a folder of your own", folder->path,
                   reason);
}

static bool open_below(struct cache_folder *folder, const char *base, bool creates,
                       struct error *error) {
  const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  snprintf(folder->path, sizeof folder->path, "%.*s/tperf", PATH_MAX - 8, base);
  folder->fd = open(folder->path, flags);
  if (folder->fd < 0 && errno == ENOENT) {
    if (!creates) return could_make(base) || fail_at(folder, strerror(errno), error);
    mkdir(base, S_IRWXU);
    mkdir(folder->path, S_IRWXU);
    folder->fd = open(folder->path, flags);
  }
  struct stat status;
  if (folder->fd < 0 || fstat(folder->fd, &status) || faccessat(folder->fd, ".", W_OK, 0))
    return fail_at(folder, strerror(errno), error);
  folder->device = status.st_dev;
  return (status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH))) ||
         fail_at(folder, "another user may write to it", error);
}

bool cache_folder_open(struct cache_folder *folder, bool creates, struct error *error) {
  folder->fd = -1;
  if (!read_limit(&folder->limit_bytes))
    return error_set(error, CACHE_VARIABLE " must be off, or a size such as 500M or 4G");
  if (!folder->limit_bytes) return error_set(error, CACHE_VARIABLE " turns it off");
  if (has_more_rights_than_user())
    return error_set(error, "tperf has rights that its user lacks; run it with sudo instead");
  char base[PATH_MAX];
  if (take_base(base, getenv("XDG_CACHE_HOME"), "") || take_base(base, getenv("HOME"), "/.cache") ||
      (!geteuid() && take_base(base, "/var/cache", ""))) {
    return open_below(folder, base, creates, error);
  }
  return error_set(error, "it has no folder; set XDG_CACHE_HOME to a folder of your own");
}

void cache_folder_close(struct cache_folder *folder) { close_at(&folder->fd); }

struct listed_entry {
  uint64_t used_at_ns;
  uint64_t bytes;
  char name[NAME_DIGITS + sizeof CACHE_ENTRY_SUFFIX];
};

typedef VECTOR(struct listed_entry) entry_list;

// Returns the bytes of all entries.
static uint64_t list_entries(const struct cache_folder *folder, entry_list *list) {
  AUTO_CLOSE int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *listing = fd < 0 ? NULL : fdopendir(fd);
  if (!listing) return 0;
  take_fd(&fd);
  uint64_t bytes = 0;
  for (const struct dirent *file; (file = readdir(listing));) {
    struct stat status;
    if (strspn(file->d_name, "0123456789abcdef") != NAME_DIGITS ||
        strcmp(file->d_name + NAME_DIGITS, CACHE_ENTRY_SUFFIX) != 0 ||
        fstatat(folder->fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW)) {
      continue;
    }
    struct listed_entry entry = {timespec_ns(status.st_atim), .bytes = status.st_size};
    memcpy(entry.name, file->d_name, sizeof entry.name);
    bytes += entry.bytes;
    (void)VECTOR_PUSH(list, entry);
  }
  closedir(listing);
  return bytes;
}

uint64_t cache_folder_used_bytes(const struct cache_folder *folder) {
  AUTO_VECTOR entry_list list = {0};
  return list_entries(folder, &list);
}

static int compare_oldest_first(const void *left, const void *right) {
  return COMPARE(((const struct listed_entry *)left)->used_at_ns,
                 ((const struct listed_entry *)right)->used_at_ns);
}

struct room {
  uint64_t bytes;
  size_t entries;
};

static struct room find_room(const struct cache_folder *folder, uint64_t bytes) {
  struct statvfs disk;
  if (fstatvfs(folder->fd, &disk)) return (struct room){0};
  AUTO_VECTOR entry_list list = {0};
  uint64_t used = list_entries(folder, &list);
  uint64_t limit =
      MIN(folder->limit_bytes, (used + disk.f_bavail * disk.f_frsize) / SHARE_OF_FREE_DISK);
  struct room room = {limit / SHARE_PER_LOOK, MAX_ENTRIES / SHARE_PER_LOOK};
  if (bytes <= limit / 2) room.bytes = MAX(room.bytes, bytes);
  VECTOR_SORT(&list, compare_oldest_first);
  size_t count = list.count;
  VECTOR_EACH (entry, &list) {
    if (used + room.bytes <= limit && count + room.entries <= MAX_ENTRIES) break;
    if (unlinkat(folder->fd, entry->name, 0) && errno != ENOENT) continue;
    used -= entry->bytes;
    count--;
  }
  return used + room.bytes <= limit ? room : (struct room){0};
}

bool cache_folder_make_room(const struct cache_folder *folder, uint64_t bytes) {
  static struct room left;  // Of what this process's last look granted.
  if (bytes > left.bytes || !left.entries) left = find_room(folder, bytes);
  if (bytes > left.bytes || !left.entries) return false;
  left.bytes -= bytes;
  left.entries--;
  return true;
}

sigset_t cache_wait_begin(void) {
  sigset_t mark, former;
  sigemptyset(&mark);
  sigaddset(&mark, CACHE_WAIT_SIGNAL);
  pthread_sigmask(SIG_BLOCK, &mark, &former);
  return former;
}

void cache_wait_end(const sigset_t *former) { pthread_sigmask(SIG_SETMASK, former, NULL); }
