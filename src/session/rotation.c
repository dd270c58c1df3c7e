#include "src/session/rotation.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>

#include "src/base/text.h"

#define EXTENSION ".pftrace"
enum { DIGITS = 6 };

char *rotation_name(const struct rotation *rotation, uint64_t number) {
  char *name;
  return asprintf(&name, "%s.%0*" PRIu64 EXTENSION, rotation->stem, DIGITS, number) < 0 ? NULL
                                                                                        : name;
}

static int compare_numbers(const void *left, const void *right) {
  return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool rotation_list(const struct rotation *rotation, rotation_numbers *numbers) {
  const char *base = text_last_path_part(rotation->stem);
  AUTO_FREE char *path = strndup(rotation->stem, base - rotation->stem);
  DIR *folder = path ? opendir(*path ? path : ".") : NULL;
  bool is_listed = folder;
  for (const struct dirent *entry; is_listed && (entry = readdir(folder));) {
    if (!text_starts_with(entry->d_name, base) || entry->d_name[strlen(base)] != '.') continue;
    char *end;
    const char *digits = entry->d_name + strlen(base) + 1;
    uint64_t number = strtoull(digits, &end, 10);
    // Only what rotation_name would give counts.
    if (!strcmp(end, EXTENSION) && number < INT64_MAX && strspn(digits, "0123456789") >= DIGITS &&
        (end - digits == DIGITS || *digits != '0'))
      is_listed = VECTOR_PUSH(numbers, number);
  }
  if (folder) closedir(folder);
  VECTOR_SORT(numbers, compare_numbers);
  return is_listed;
}

bool rotation_init(struct rotation *rotation, const char *output, uint64_t keep) {
  rotation->keep = keep;
  const char *dot = strrchr(output, '.');
  rotation->stem =
      strndup(output, dot && !strcmp(dot, EXTENSION) ? (size_t)(dot - output) : strlen(output));
  AUTO_VECTOR rotation_numbers numbers = {0};
  if (rotation->stem && rotation_list(rotation, &numbers) && numbers.count)
    rotation->last_number = numbers.items[numbers.count - 1];
  return rotation->stem;
}

void rotation_deinit(struct rotation *rotation) {
  free(rotation->stem);
  VECTOR_FREE(&rotation->kept);
}

// Another recording may be using the same names.
char *rotation_next_name(struct rotation *rotation) {
  for (struct stat status;;) {
    char *name = rotation_name(rotation, ++rotation->last_number);
    if (!name || lstat(name, &status)) return name;
    free(name);
  }
}

static bool identify(int folder, const char *name, struct statx *identity) {
  return !statx(folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME,
                identity);
}

// A file that somebody has put in the place of ours stays.
static void remove_oldest(struct rotation *rotation) {
  const struct statx *ours = &rotation->kept.items->identity;
  AUTO_FREE char *name = rotation_name(rotation, rotation->kept.items->number);
  struct statx now;
  if (name && identify(AT_FDCWD, name, &now) && now.stx_ino == ours->stx_ino &&
      now.stx_btime.tv_sec == ours->stx_btime.tv_sec &&
      now.stx_btime.tv_nsec == ours->stx_btime.tv_nsec)
    unlink(name);
  memmove(rotation->kept.items, rotation->kept.items + 1,
          --rotation->kept.count * sizeof *rotation->kept.items);
}

void rotation_add(struct rotation *rotation, int fd) {
  struct rotated_file file = {.number = rotation->last_number};
  rotation->file_count++;
  if (rotation->keep && identify(fd, "", &file.identity) && VECTOR_PUSH(&rotation->kept, file) &&
      rotation->kept.count > rotation->keep)
    remove_oldest(rotation);
}
