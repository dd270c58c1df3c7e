// A started instance of a data source, as its host drives it. The host is the producer or the
// `tperf` command; the instance cannot tell which. For the loop thread only.
#pragma once

#include <stdint.h>

#include "protos/config.pb-c.h"
#include "src/tracing/trace_writer.h"

// How long the service waits for a stop, unless the config says.
enum { DEFAULT_STOP_TIMEOUT_MS = 5000 };

// What an instance may use of its host, until the host destroys it.
struct data_source_host {
  uint64_t instance_id;
  struct trace_writer *writer;
  // The instance has flushed its writer for this request and all earlier ones.
  void (*on_flushed)(struct data_source_host *host, uint64_t request_id);
  // The instance has written its last packet. It calls this from the loop, never from `stop`, as
  // its last act, so the host may destroy it here.
  void (*on_stopped)(struct data_source_host *host);
  bool is_flush_for_snapshot;  // Set during a `flush` that comes before a copy of the trace.
  bool is_cut;  // The instance sets this if it has lost its means to record before its stop.

  // For a host that calls `end_part`. `on_part_ended` makes `writer` go on in a new trace, and
  // returns a writer of a new sequence in the old trace, or null. `on_part_complete` says that the
  // instance is done with the returned writer.
  struct trace_writer *(*on_part_ended)(struct data_source_host *host);
  void (*on_part_complete)(struct data_source_host *host);
};

struct data_source {
  void (*flush)(struct data_source *source, uint64_t request_id);
  void (*clear_incremental_state)(struct data_source *source);
  void (*stop)(struct data_source *source);
  // Allowed in any state. Nothing more is written.
  void (*destroy)(struct data_source *source);
  // Takes no more samples. The instance lasts until its stop.
  void (*end_sampling)(struct data_source *source);
  // Makes a stop give up on the inline frames and lines that it has not found yet.
  void (*cancel_lookup)(struct data_source *source);
  // Ends the trace with what has been sampled so far, and goes on in another that needs nothing
  // from it. The look-up of the old one's lines may take `timeout_ms`. The last part must be
  // complete.
  void (*end_part)(struct data_source *source, uint32_t timeout_ms);
};

// Starts an instance. If it refuses the config, it says why in the trace and returns null.
typedef struct data_source *data_source_start(void *context, struct data_source_host *host,
                                              const Pb__DataSourceConfig *config);
