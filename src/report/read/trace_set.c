#include "src/report/read/trace_set.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"

// Files whose clocks put the boot this near each other are taken to be of one boot.
#define SAME_BOOT_NS (10 * NS_PER_S)
enum { LONGEST_LISTED_SERIES = 8, COPY_BYTES = 16 * 1024 };

struct trace_set_file {
  const char *path;
  int copy;  // A descriptor of the contents of a pipe, which can be read only once. Otherwise -1.
  uint64_t start_ns;  // On a clock that all the files share. Zero if unknown.
};

struct trace_set {
  VECTOR(struct trace_set_file) files;  // The earliest first.
  uint64_t recording_start_ns;          // Of the recording that is being read.
  uint64_t recording_end_ns;            // So far.
};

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

static bool are_rotated_siblings(const char *left, const char *right) {
  return !fnmatch("*.[0-9][0-9][0-9][0-9][0-9]+([0-9]).pftrace*", left, FNM_EXTMATCH) &&
         trace_paths_are_of_series(left, right);
}

static bool copy_pipe(struct trace_set_file *file, int fd, struct error *error) {
  char bytes[COPY_BYTES];
  ssize_t size = file->copy = memfd_create("trace", MFD_CLOEXEC);
  while (size >= 0 && (size = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
    if (write(file->copy, bytes, size) != size) size = -1;
  return !size || error_set(error, "cannot read %s: %s; give the path of a trace file", file->path,
                            strerror(errno));
}

static int open_file(const struct trace_set_file *file, struct error *error) {
  if (file->copy < 0) return trace_stream_open(file->path, error);
  int fd = lseek(file->copy, 0, SEEK_SET) ? -1 : dup(file->copy);
  if (fd < 0) error_set(error, "cannot read %s: %s; check ulimit -n", file->path, strerror(errno));
  return fd;
}

// The boot clock is never set, so it orders the files of one boot. The real-time clock only places
// that boot among others.
static bool find_start(struct trace_set_file *file, uint64_t *booted_at_ns, struct error *error) {
  struct stat status;
  AUTO_CLOSE int fd = trace_stream_open(file->path, error);
  if (fd < 0) return false;
  if (!strcmp(file->path, "-") || (!fstat(fd, &status) && !S_ISREG(status.st_mode))) {
    if (!copy_pipe(file, fd, error)) return false;
    close(fd);
    if ((fd = open_file(file, error)) < 0) return false;
  }
  struct trace_start start = packet_reader_peek_start(take_fd(&fd));
  if (!start.boot_ns) return true;
  uint64_t own_ns = start.real_ns - MIN(start.boot_ns, start.real_ns);
  if (MAX(own_ns, *booted_at_ns) - MIN(own_ns, *booted_at_ns) > SAME_BOOT_NS)
    *booted_at_ns = own_ns;
  file->start_ns = *booted_at_ns + start.boot_ns;
  return true;
}

static int compare_starts(const void *left, const void *right) {
  const struct trace_set_file *a = left, *b = right;
  return COMPARE(a->start_ns, b->start_ns) ?: strcmp(a->path, b->path);
}

static bool list_files(struct trace_set *set, const trace_paths *paths, struct error *error) {
  uint64_t booted_at_ns = 0;
  VECTOR_EACH (path, paths) {
    if (!VECTOR_PUSH(&set->files, (struct trace_set_file){*path, .copy = -1}))
      return error_out_of_memory(error);
    if (paths->count > 1 &&
        !find_start(&set->files.items[set->files.count - 1], &booted_at_ns, error))
      return false;
  }
  VECTOR_SORT(&set->files, compare_starts);
  return true;
}

static bool read_file(struct trace_set *set, size_t index, struct packet_reader *reader,
                      struct error *error) {
  const struct trace_set_file *file = &set->files.items[index];
  // A rotation opens the next file before it ends the last, so the two overlap whatever they are
  // called. Across a file that is left out, only the names tell.
  bool is_continued =
      index && file[-1].start_ns &&
      (file->start_ns <= set->recording_end_ns || are_rotated_siblings(file[-1].path, file->path));
  if (!is_continued) set->recording_start_ns = set->recording_end_ns = file->start_ns;
  packet_reader_next_file(reader, is_continued, file->start_ns - set->recording_start_ns);
  VECTOR_EACH (event, &reader->profile->events) event->is_in_last_trace = false;
  if (trace_stream_read(open_file(file, error), file->path, packet_reader_visit, reader, error) ==
      TRACE_UNREADABLE)
    return false;
  set->recording_end_ns = MAX(set->recording_end_ns, file->start_ns + reader->file_length_ns);
  return true;
}

// Those of the file that was read last. The measures of a heap profile are one event.
static bool name_events(const struct packet_reader *reader, struct buffer *names) {
  const struct profile *profile = reader->profile;
  const char *wanted = reader->options.event;
  buffer_clear(names);
  for (uint32_t id = 1; id <= profile->events.count; id++) {
    const struct profile_event *event = profile_event(profile, id);
    const char *name = event->is_heap ? "a heap profile" : profile_text(profile, event->name);
    bool is_listed = event->is_heap ? id == profile->heap_events[HEAP_ALLOC_SPACE]
                                    : !wanted || !strcmp(wanted, name);
    if (is_listed && event->is_in_last_trace)
      buffer_append_format(names, names->size ? " and %s" : "%s", name);
  }
  return buffer_append_string(names, names->size ? "" : "no samples");
}

static bool read_files(struct packet_reader *reader, struct trace_set *set, struct error *error) {
  AUTO_BUFFER struct buffer first = {0}, later = {0};
  for (size_t i = 0; i < set->files.count; i++) {
    if (!read_file(set, i, reader, error)) return false;
    if (!name_events(reader, i ? &later : &first) || reader->profile->is_out_of_memory)
      return error_out_of_memory(error);
    if (i && strcmp((char *)first.data, (char *)later.data) != 0)
      return error_set(
          error, "cannot add up different events: %s has %s, and %s has %s; report each by itself",
          set->files.items[0].path, first.data, set->files.items[i].path, later.data);
  }
  return true;
}

bool trace_set_read(const trace_paths *paths, struct packet_reader *reader, struct error *error) {
  struct trace_set set = {0};
  bool is_read = list_files(&set, paths, error) && read_files(reader, &set, error);
  VECTOR_EACH (file, &set.files)
    if (file->copy >= 0) close(file->copy);
  VECTOR_FREE(&set.files);
  return is_read;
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
        has_folders ? trace_stream_name(items[first]) : text_last_path_part(items[first]));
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
