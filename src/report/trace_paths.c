#include "src/report/trace_paths.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "src/base/text.h"
#include "src/report/import/import.h"

enum { LONGEST_LISTED_SERIES = 8 };

// A folder also holds reports that were made from its traces, so those in other formats count only
// where it has no trace.
static enum import_kind kind_of(const char *path) {
  struct stat status;
  struct error error;
  if (*text_last_path_part(path) == '.' || stat(path, &status) || !S_ISREG(status.st_mode))
    return IMPORT_OTHER;
  if (!fnmatch("*.@(pftrace|perfetto-trace)?(.gz)", path, FNM_EXTMATCH)) return IMPORT_TRACE;
  AUTO_INPUT_FILE struct input_file input;
  // Reading a file that we may not open gives the error.
  if (!input_file_start(&input, input_file_open(path, &error), path, &error)) return IMPORT_PROFILE;
  return import_kind_of(cursor_over(input.pending.data, input.pending.size));
}

static bool add_folder(trace_paths *paths, const char *folder, struct arena *names,
                       struct error *error) {
  AUTO_FREE struct dirent **entries = NULL;
  int count = scandir(folder, &entries, NULL, versionsort);
  if (count < 0)
    return error_set(error, "cannot read %s: %s; check its rights", folder, strerror(errno));
  size_t first = paths->count, length = strlen(folder) - (strchr(folder, '\0')[-1] == '/');
  enum import_kind best = IMPORT_PROFILE;
  bool has_memory = true;
  for (int i = 0; i < count; free(entries[i++])) {
    size_t size = length + strlen(entries[i]->d_name) + 2;
    char *path = arena_take(names, size);
    if (!(has_memory &= path != NULL)) continue;
    snprintf(path, size, "%.*s/%s", (int)length, folder, entries[i]->d_name);
    enum import_kind kind = kind_of(path);
    if (kind > best) paths->count = first;
    best = MAX(best, kind);
    has_memory = kind < best || VECTOR_PUSH(paths, path);
  }
  if (!has_memory) return error_out_of_memory(error);
  return paths->count > first ||
         error_set(error, "the folder %s has no traces; give one that has them directly in it",
                   folder);
}

bool trace_paths_expand(trace_paths *paths, struct arena *names, struct error *error) {
  AUTO_VECTOR trace_paths given = *paths;
  *paths = (trace_paths){0};
  VECTOR_EACH (path, &given) {
    struct stat status;
    if (strcmp(*path, "-") != 0 && !stat(*path, &status) && S_ISDIR(status.st_mode)) {
      if (!add_folder(paths, *path, names, error)) return false;
    } else if (!VECTOR_PUSH(paths, *path)) {
      return error_out_of_memory(error);
    }
  }
  return true;
}

// Where the last number of a name starts and ends. Both are its end if it has none.
static void find_last_number(const char *path, const char **start, const char **end) {
  *start = *end = strchr(path, '\0');
  for (const char *at = text_last_path_part(path); *at; at++) {
    if (!isdigit((unsigned char)*at)) continue;
    if (*end != at) *start = at;
    *end = at + 1;
  }
}

bool trace_paths_are_of_series(const char *left, const char *right) {
  const char *left_start, *left_end, *right_start, *right_end;
  find_last_number(left, &left_start, &left_end);
  find_last_number(right, &right_start, &right_end);
  return left_start - left == right_start - right && !strncmp(left, right, left_start - left) &&
         !strcmp(left_end, right_end);
}

bool trace_paths_are_of_rotation(const char *left, const char *right) {
  return !fnmatch("*.[0-9][0-9][0-9][0-9][0-9]+([0-9]).pftrace*", left, FNM_EXTMATCH) &&
         trace_paths_are_of_series(left, right);
}

const char *trace_paths_describe(const trace_paths *paths, bool has_folders, struct buffer *out) {
  buffer_clear(out);
  for (size_t first = 0, last; first < paths->count; first = last + 1) {
    char *const *items = paths->items;
    for (last = first;
         last + 1 < paths->count && trace_paths_are_of_series(items[first], items[last + 1]);)
      last++;
    if (last - first < LONGEST_LISTED_SERIES) last = first;
    buffer_append_format(
        out, "%s%s", first ? ", " : "",
        has_folders ? input_file_name(items[first]) : text_last_path_part(items[first]));
    if (last > first)
      buffer_append_format(out, " to %s (%zu files)", text_last_path_part(items[last]),
                           last - first + 1);
  }
  return buffer_append_format(out, "%s", "");
}

bool trace_paths_check_output(const trace_paths *paths, const char *output, struct error *error) {
  struct stat trace, written;
  for (size_t i = 0; i < paths->count && !stat(output, &written); i++) {
    if (!stat(paths->items[i], &trace) && S_ISREG(trace.st_mode) &&
        trace.st_dev == written.st_dev && trace.st_ino == written.st_ino)
      return error_set(error, "the report would overwrite the trace %s; give another name with -o",
                       output);
  }
  return true;
}
