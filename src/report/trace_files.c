#include "src/report/trace_files.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/report/read/packet_reader.h"

// Files whose clocks put the boot this near each other are taken to be of one boot.
#define SAME_BOOT_NS (10 * NS_PER_S)
enum { COPY_BYTES = 16 * 1024 };

static bool copy_pipe(struct trace_file_times *file, int fd, struct error *error) {
  char bytes[COPY_BYTES];
  ssize_t size = file->copy = memfd_create("trace", MFD_CLOEXEC);
  while (size >= 0 && (size = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
    if (write(file->copy, bytes, size) != size) size = -1;
  return !size || error_set(error, "cannot read %s: %s; give the path of a trace file", file->path,
                            strerror(errno));
}

int trace_files_open(const struct trace_file_times *file, struct error *error) {
  if (file->copy < 0) return input_file_open(file->path, error);
  int fd = lseek(file->copy, 0, SEEK_SET) ? -1 : dup(file->copy);
  if (fd < 0) error_set(error, "cannot read %s: %s; check ulimit -n", file->path, strerror(errno));
  return fd;
}

// The boot clock is never set, so it orders the files of one boot. The real-time clock only places
// that boot among others.
static bool find_start(struct trace_file_times *file, uint64_t *booted_at_ns, struct error *error) {
  struct stat status;
  AUTO_CLOSE int fd = input_file_open(file->path, error);
  if (fd < 0) return false;
  if (!strcmp(file->path, "-") || (!fstat(fd, &status) && !S_ISREG(status.st_mode))) {
    if (!copy_pipe(file, fd, error)) return false;
    close(fd);
    if ((fd = trace_files_open(file, error)) < 0) return false;
  }
  struct trace_start start = packet_reader_peek_start(take_fd(&fd));
  if (!start.boot_ns) return true;
  file->real_ns = start.real_ns;
  file->boot_ns = start.boot_ns;
  uint64_t own_ns = start.real_ns - MIN(start.boot_ns, start.real_ns);
  if (MAX(own_ns, *booted_at_ns) - MIN(own_ns, *booted_at_ns) > SAME_BOOT_NS)
    *booted_at_ns = own_ns;
  file->start_ns = *booted_at_ns + start.boot_ns;
  return true;
}

static int compare_starts(const void *left, const void *right) {
  const struct trace_file_times *a = left, *b = right;
  return COMPARE(a->start_ns, b->start_ns) ?: strcmp(a->path, b->path);
}

static void find_length(struct trace_file_times *file) {
  struct error error;
  AUTO_CLOSE int fd = file->boot_ns ? trace_files_open(file, &error) : -1;
  uint64_t end_ns = fd < 0 ? 0 : trace_stream_peek_end(fd);
  file->length_ns = end_ns - MIN(file->boot_ns, end_ns);
}

// In a rotation, each file ends as the next one starts, which spares most of them a look at their
// ends.
static bool find_runs(trace_files *files, bool needs_lengths) {
  AUTO_VECTOR VECTOR(struct trace_file_times *) latest = {0};  // By run.
  VECTOR_EACH (file, files) {
    while (file->run < latest.count &&
           !trace_paths_are_of_rotation(latest.items[file->run]->path, file->path))
      file->run++;
    if (file->run >= latest.count && !VECTOR_PUSH(&latest, file)) return false;
    struct trace_file_times *before = latest.items[file->run];
    if (before->start_ns && needs_lengths) before->length_ns = file->start_ns - before->start_ns;
    latest.items[file->run] = file;
  }
  VECTOR_EACH (file, &latest)
    if (needs_lengths) find_length(*file);
  return true;
}

bool trace_files_list(trace_files *files, const trace_paths *paths, bool needs_times,
                      struct error *error) {
  uint64_t booted_at_ns = 0;
  VECTOR_EACH (path, paths) {
    if (!VECTOR_PUSH(files, (struct trace_file_times){*path, .copy = -1}))
      return error_out_of_memory(error);
    if ((paths->count > 1 || needs_times) &&
        !find_start(&files->items[files->count - 1], &booted_at_ns, error))
      return false;
  }
  VECTOR_SORT(files, compare_starts);
  return find_runs(files, needs_times) || error_out_of_memory(error);
}

void trace_files_deinit(trace_files *files) {
  VECTOR_EACH (file, files) close_at(&file->copy);
  VECTOR_FREE(files);
}
