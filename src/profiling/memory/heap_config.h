// The one place that validates a heapprofd_config and gives it its defaults.
#pragma once

#include <sys/types.h>

#include "protos/config.pb-c.h"
#include "src/base/buffer.h"
#include "src/base/error.h"

#define MAX_INTERVAL_BYTES (UINT64_C(1) << 40)
enum { DEFAULT_INTERVAL_BYTES = 4096, DEFAULT_RING_BYTES = 8 * 1024 * 1024 };

struct heap_config {
  Pb__HeapprofdConfig *message;
  uint64_t interval_bytes;
  uint32_t ring_bytes;
  uint32_t dump_phase_ms;
  uint32_t dump_interval_ms;  // Zero for a dump at the end alone.
  bool hides_runtimes;
  struct buffer warnings;  // Terminated strings, one after another.
};

// The config must be all zeros before, and needs a deinit whether or not this succeeds.
bool heap_config_parse(struct heap_config *config, const Pb__DataSourceConfig *source,
                       struct error *error);
void heap_config_deinit(struct heap_config *config);

// Whether a process is a target by its pid or by its first argument, which may be empty.
bool heap_config_names(const struct heap_config *config, pid_t pid, const char *program);
