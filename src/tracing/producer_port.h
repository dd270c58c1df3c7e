// Our end of the service's ProducerPort, which keeps a connection up, registers one data source,
// holds the shared memory and makes the calls. For the loop thread only.
#pragma once

#include "src/tracing/chunk_writer.h"
#include "src/tracing/ipc_channel.h"

enum port_method {
  PORT_INITIALIZE,
  PORT_GET_COMMANDS,
  PORT_REGISTER_SOURCE,
  PORT_REGISTER_WRITER,
  PORT_UNREGISTER_WRITER,
  PORT_COMMIT,
  PORT_NOTIFY_STARTED,
  PORT_NOTIFY_STOPPED,
  PORT_SYNC,
  PORT_METHOD_COUNT,
};

enum { PORT_CHUNKS_PER_COMMIT = 64 };

struct producer_port {
  // Set by the owner before producer_port_init.
  const char *producer_name;
  const char *source_name;
  void (*on_command)(struct producer_port *port, const Pb__Command *command);
  void (*on_disconnect)(struct producer_port *port);  // Every writer must go, at once.
  void (*on_synced)(struct producer_port *port);      // The answer to PORT_SYNC.

  uv_loop_t *loop;
  uv_timer_t *retry_timer;
  uint64_t retry_delay_ms;
  struct error last_complaint;
  struct ipc_channel channel;
  bool is_registered;
  uint32_t service_id;
  uint32_t method_ids[PORT_METHOD_COUNT];

  bool memory_is_emulated;
  struct shared_memory memory;
  struct chunk_sink sink;
  Pb__Chunk uncommitted[PORT_CHUNKS_PER_COMMIT];
  size_t uncommitted_count;
};

// False when out of memory.
bool producer_port_init(struct producer_port *port, uv_loop_t *loop);
void producer_port_deinit(struct producer_port *port);

// `arguments` is null for a call that has none.
void producer_port_call(struct producer_port *port, enum port_method method,
                        const ProtobufCMessage *arguments);

// Answers this flush request and all earlier ones.
void producer_port_answer_flush(struct producer_port *port, uint64_t request_id);
