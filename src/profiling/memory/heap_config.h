// The config of one android.heapprofd data source. There are two front ends that fill it: this
// file, from the bytes of a session config, and `tperf heap`, from its flags.
#pragma once

#include <sys/types.h>

#include "protos/config.pb-c.h"
#include "src/base/buffer.h"
#include "src/base/error.h"
#include "src/profiling/common/frame_options.h"
#include "src/profiling/common/labels.h"
#include "src/profiling/process/scope.h"

#define MAX_INTERVAL_BYTES (UINT64_C(1) << 40)
enum { DEFAULT_INTERVAL_BYTES = 4096, DEFAULT_RING_BYTES = 8 * 1024 * 1024 };

enum { MIN_DUMP_INTERVAL_MS = 10 };  // Dumps are stamped with a coarse clock.

struct heap_config {
  const uint64_t *pids;
  size_t pid_count;
  struct pattern_list programs;
  bool wants_all;
  bool skips_running;  // The processes that ran before the session.
  bool skips_new;      // The processes that start during it.

  uint64_t interval_bytes;
  bool thins_churn;  // As client/thinning.h says.
  uint32_t ring_bytes;
  bool waits_for_room;       // Whether a process does so when its ring is full.
  uint32_t wait_timeout_us;  // Zero for no limit.
  bool dumps_at_peak;
  uint32_t dump_phase_ms;
  uint32_t dump_interval_ms;    // Zero for a dump at the end alone.
  bool dumps_ever_more_seldom;  // Whether that interval grows with the time since the start.
  struct frame_options frames;
  struct labels labels;
  uint32_t max_memory_kb;  // Of the profiler. Zero for no limit, as in the next.
  uint64_t max_cpu_seconds;
  struct buffer warnings;        // Terminated strings, one after another.
  Pb__HeapprofdConfig *message;  // What the lists point into, if they were parsed.
};

// The config must be all zeros before, and needs a deinit whether or not this succeeds.
bool heap_config_parse(struct heap_config *config, const Pb__DataSourceConfig *source,
                       struct error *error);
void heap_config_deinit(struct heap_config *config);

// Whether a process is a target by its pid or by its first argument, which may be empty.
bool heap_config_names(const struct heap_config *config, pid_t pid, const char *program);
