#include "src/report/read/trace_input.h"

#include <errno.h>
#include <fcntl.h>

int trace_input_open(const char *path, struct error *error) {
  int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
  if (fd < 0)
    error_set(error,
              "cannot read %s: %s; give the path of a trace, or make one with `tperf record`", path,
              strerror(errno));
  return fd;
}

const char *trace_input_name(const char *path) { return strcmp(path, "-") ? path : "the input"; }

enum trace_state trace_input_read(const char *path, trace_stream_visitor *visit, void *context,
                                  struct error *error) {
  int fd = trace_input_open(path, error);
  return fd < 0 ? TRACE_UNREADABLE
                : trace_stream_read(fd, trace_input_name(path), visit, context, error);
}
