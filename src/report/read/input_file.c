#include "src/report/read/input_file.h"

#include <errno.h>
#include <fcntl.h>

enum { READ_BYTES = 256 * 1024 };

int input_file_open(const char *path, struct error *error) {
  int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
  if (fd < 0)
    error_set(error,
              "cannot read %s: %s; give the path of a trace, or make one with `tperf record`", path,
              strerror(errno));
  return fd;
}

const char *input_file_name(const char *path) { return strcmp(path, "-") ? path : "the input"; }

bool input_file_start(struct input_file *input, int fd, const char *path, struct error *error) {
  *input = (struct input_file){.name = input_file_name(path)};
  if (fd < 0) return false;
  if (!(input->file = gzdopen(fd, "rb"))) {
    close(fd);
    return error_out_of_memory(error);
  }
  input_file_read_more(input);
  return input_file_check(input, error);
}

bool input_file_read_more(struct input_file *input) {
  uint8_t *room = input->has_ended ? NULL : buffer_room(&input->pending, READ_BYTES);
  int got = room ? gzread(input->file, room, READ_BYTES) : 0, failure = errno, status;
  gzerror(input->file, &status);
  if (room && status == Z_ERRNO) input->failure = failure;
  input->is_cut_off = status != Z_OK;
  input->has_ended = got < READ_BYTES;
  input->pending.size += MAX(got, 0);
  return got > 0;
}

bool input_file_check(const struct input_file *input, struct error *error) {
  if (input->pending.failed) return error_out_of_memory(error);
  return !input->failure || error_set(error, "cannot read %s: %s; give the path of a trace file",
                                      input->name, strerror(input->failure));
}

void input_file_deinit(struct input_file *input) {
  if (input->file) gzclose(input->file);
  buffer_deinit(&input->pending);
}
