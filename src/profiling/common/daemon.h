// The program of a daemon that offers one data source to the tracing service.
#pragma once

#include <sys/capability.h>

#include "src/profiling/common/instance.h"
#include "src/tracing/producer.h"

#define DAEMON_FLAGS_HELP                                          \
  "  --background  Detach from the terminal, and print the pid.\n" \
  "  --version     Print the version.\n"                           \
  "  -h, --help    Print this.\n"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

struct daemon_options {
  const char *program;
  const char *help;
  const char *producer_name;
  uint64_t capabilities;  // Beyond those for reading other processes' files.

  // The deinit is also called after an init that failed.
  struct instance_context *context;
  bool (*init)(struct instance_context *context, uv_loop_t *loop, struct error *error);
  void (*deinit)(struct instance_context *context);
};

// Returns the exit status.
int daemon_main(int argc, char **argv, const struct daemon_options *options);
