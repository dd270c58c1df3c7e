#include "src/tracing/producer_port.h"

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/base/version.h"
#include "src/tracing/wire.h"

enum {
  FIRST_RETRY_MS = 100,
  // A session that starts right after the service should still find us.
  LONGEST_RETRY_MS = 4000,
  // Seconds of samples at a high rate, should the service stall. Pages cost nothing until used.
  MEMORY_BYTES = 16 * 1024 * 1024,
  PAGE_BYTES = 4096,
  SCRAPING_ON = 1,
  // Replies are told apart by request id. Each method has its own, after this one.
  BIND_REQUEST_ID = 1,
};

static const char *const method_names[PORT_METHOD_COUNT] = {
    [PORT_INITIALIZE] = "InitializeConnection",
    [PORT_GET_COMMANDS] = "GetAsyncCommand",
    [PORT_REGISTER_SOURCE] = "RegisterDataSource",
    [PORT_REGISTER_WRITER] = "RegisterTraceWriter",
    [PORT_UNREGISTER_WRITER] = "UnregisterTraceWriter",
    [PORT_COMMIT] = "CommitData",
    [PORT_NOTIFY_STARTED] = "NotifyDataSourceStarted",
    [PORT_NOTIFY_STOPPED] = "NotifyDataSourceStopped",
    [PORT_SYNC] = "Sync",
};

static uint64_t request_id_of(enum port_method method) { return BIND_REQUEST_ID + 1 + method; }

void producer_port_call(struct producer_port *port, enum port_method method,
                        const ProtobufCMessage *arguments) {
  if (!port->channel.poll) return;
  AUTO_BUFFER struct buffer encoded = {0};
  if (arguments && !wire_pack(&encoded, arguments)) {
    ipc_channel_fail(&port->channel, "out of memory");
    return;
  }
  Pb__Invoke invoke = PB__INVOKE__INIT;
  WIRE_SET(invoke, service_id, port->service_id);
  WIRE_SET(invoke, method_id, port->method_ids[method]);
  WIRE_SET(invoke, arguments, ((ProtobufCBinaryData){encoded.size, encoded.data}));
  WIRE_SET(invoke, drop_reply, method > PORT_REGISTER_SOURCE && method != PORT_SYNC);
  Pb__IpcFrame frame = PB__IPC_FRAME__INIT;
  WIRE_SET(frame, request_id, request_id_of(method));
  frame.invoke = &invoke;
  ipc_channel_send(&port->channel, &frame);
}

// A request id of 0 answers no flush.
void producer_port_answer_flush(struct producer_port *port, uint64_t request_id) {
  if (!port->uncommitted_count && !request_id) return;
  Pb__Chunk *chunks[PORT_CHUNKS_PER_COMMIT];
  Pb__Commit commit = PB__COMMIT__INIT;
  commit.chunks = chunks;
  commit.n_chunks = port->uncommitted_count;
  for (size_t i = 0; i < commit.n_chunks; i++) chunks[i] = &port->uncommitted[i];
  if (request_id) WIRE_SET(commit, flush_request_id, request_id);
  producer_port_call(port, PORT_COMMIT, &commit.base);
  for (size_t i = 0; port->memory_is_emulated && i < commit.n_chunks; i++) {
    shared_memory_free(shared_memory_page(&port->memory, chunks[i]->page));
  }
  port->uncommitted_count = 0;
}

static void commit_chunks(struct chunk_sink *sink) {
  producer_port_answer_flush(CONTAINER_OF(sink, struct producer_port, sink), 0);
}

static void add_chunk(struct chunk_sink *sink, struct shared_page *page, uint32_t target_buffer) {
  struct producer_port *port = CONTAINER_OF(sink, struct producer_port, sink);
  Pb__Chunk *chunk = &port->uncommitted[port->uncommitted_count++];
  pb__chunk__init(chunk);
  WIRE_SET(*chunk, page, shared_memory_index(&port->memory, page));
  WIRE_SET(*chunk, chunk, 0);
  WIRE_SET(*chunk, target_buffer, target_buffer);
  // A small memory must not fill up with chunks that the service has not heard of.
  size_t limit = MIN(PORT_CHUNKS_PER_COMMIT, port->memory.page_count / 4);
  if (port->memory_is_emulated) {
    size_t header = offsetof(struct shared_page, chunk_id);
    WIRE_SET(*chunk, data,
             ((ProtobufCBinaryData){port->memory.page_bytes - header, (uint8_t *)page + header}));
    limit = IPC_MAX_FRAME_BYTES / 2 / port->memory.page_bytes;
  }
  if (port->uncommitted_count >= limit) commit_chunks(sink);
}

static bool is_congested(struct chunk_sink *sink) {
  struct producer_port *port = CONTAINER_OF(sink, struct producer_port, sink);
  return ipc_channel_backlog_bytes(&port->channel) > MEMORY_BYTES;
}

static void on_bound(struct producer_port *port, const Pb__BindReply *reply) {
  port->service_id = reply->service_id;
  for (size_t method = 0; method < PORT_METHOD_COUNT; method++) {
    port->method_ids[method] = 0;
    for (size_t i = 0; i < reply->n_methods; i++) {
      const char *name = reply->methods[i]->name;
      if (name && !strcmp(name, method_names[method])) {
        port->method_ids[method] = reply->methods[i]->id;
      }
    }
    if (!reply->success || !port->method_ids[method]) {
      ipc_channel_fail(&port->channel, "it offers no ProducerPort; is it the consumer socket?");
      return;
    }
  }
  Pb__Initialize initialize = PB__INITIALIZE__INIT;
  WIRE_SET(initialize, page_size_hint_bytes, PAGE_BYTES);
  WIRE_SET(initialize, size_hint_bytes, MEMORY_BYTES);
  WIRE_SET(initialize, scraping_mode, SCRAPING_ON);
  initialize.producer_name = (char *)port->producer_name;
  initialize.sdk_version = "tperf " TPERF_VERSION;
  producer_port_call(port, PORT_INITIALIZE, &initialize.base);
}

static void on_initialized(struct producer_port *port, ProtobufCBinaryData result) {
  AUTO_MESSAGE Pb__InitializeReply *reply =
      pb__initialize_reply__unpack(NULL, result.len, result.data);
  port->memory_is_emulated = reply && reply->use_shmem_emulation;
  producer_port_call(port, PORT_GET_COMMANDS, NULL);
  Pb__SourceDescriptor source = PB__SOURCE_DESCRIPTOR__INIT;
  source.name = (char *)port->source_name;
  WIRE_SET(source, will_notify_on_start, true);
  WIRE_SET(source, will_notify_on_stop, true);
  WIRE_SET(source, handles_incremental_state_clear, true);
  Pb__RegisterSource request = PB__REGISTER_SOURCE__INIT;
  request.source = &source;
  producer_port_call(port, PORT_REGISTER_SOURCE, &request.base);
}

static void on_registered(struct producer_port *port, ProtobufCBinaryData result) {
  AUTO_MESSAGE Pb__RegisterSourceReply *reply =
      pb__register_source_reply__unpack(NULL, result.len, result.data);
  if (reply && reply->error && *reply->error) {
    log_line("the service refused %s: %s", port->source_name, reply->error);
    ipc_channel_fail(&port->channel, "it refused our data source");
    return;
  }
  log_line("connected to %s, offering %s", socket_address_discover(), port->source_name);
  port->is_registered = true;
  port->retry_delay_ms = FIRST_RETRY_MS;
  port->last_complaint.message[0] = 0;
}

static void set_up_memory(struct producer_port *port, const Pb__SetupTracingCommand *setup) {
  AUTO_CLOSE int fd = take_fd(&port->channel.received_fd);
  if (port->memory.base) return;
  // A relay passes no descriptor, whatever the service behind it said.
  port->memory_is_emulated |= fd < 0;
  struct error error;
  if (!shared_memory_init(&port->memory, port->memory_is_emulated ? -1 : fd, MEMORY_BYTES,
                          port->memory_is_emulated ? PAGE_BYTES : setup->page_size_kb * KIB,
                          &error)) {
    log_line("cannot map the service's memory: %s", error.message);
    ipc_channel_fail(&port->channel, "its shared memory is unusable");
  }
}

static void on_command(struct producer_port *port, ProtobufCBinaryData result) {
  AUTO_MESSAGE Pb__Command *command = pb__command__unpack(NULL, result.len, result.data);
  if (!command) {
    ipc_channel_fail(&port->channel, "a command could not be decoded");
  } else if (command->setup_tracing) {
    set_up_memory(port, command->setup_tracing);
  } else if (command->start && !port->memory.base) {
    ipc_channel_fail(&port->channel, "a session started before any memory was set up");
  } else {
    port->on_command(port, command);
  }
}

static void on_frame(struct ipc_channel *channel, const Pb__IpcFrame *frame) {
  struct producer_port *port = CONTAINER_OF(channel, struct producer_port, channel);
  const Pb__InvokeReply *reply = frame->invoke_reply;
  if (frame->bind_reply) {
    on_bound(port, frame->bind_reply);
  } else if (!reply || !reply->success) {
    ipc_channel_fail(channel, "the service rejected a call");
  } else if (frame->request_id == request_id_of(PORT_INITIALIZE)) {
    on_initialized(port, reply->result);
  } else if (frame->request_id == request_id_of(PORT_REGISTER_SOURCE)) {
    on_registered(port, reply->result);
  } else if (frame->request_id == request_id_of(PORT_GET_COMMANDS)) {
    on_command(port, reply->result);
  } else if (frame->request_id == request_id_of(PORT_SYNC)) {
    port->on_synced(port);
  }
}

static void connect_now(uv_timer_t *timer);

// Logs each reason once, however many attempts it outlasts.
static void retry_later(struct producer_port *port, const char *reason) {
  struct error complaint;
  error_set(&complaint, "waiting for the tracing service at %s (%s)", socket_address_discover(),
            reason);
  if (strcmp(complaint.message, port->last_complaint.message) != 0) {
    log_line("%s", complaint.message);
  }
  port->last_complaint = complaint;
  uv_timer_start(port->retry_timer, connect_now, port->retry_delay_ms, 0);
  port->retry_delay_ms = MIN(2 * port->retry_delay_ms, LONGEST_RETRY_MS);
}

static void on_closed(struct ipc_channel *channel, const char *reason) {
  struct producer_port *port = CONTAINER_OF(channel, struct producer_port, channel);
  ipc_channel_close(channel);
  port->is_registered = false;
  retry_later(port, reason);
  port->on_disconnect(port);
  port->uncommitted_count = 0;
  shared_memory_deinit(&port->memory);
}

static void connect_now(uv_timer_t *timer) {
  struct producer_port *port = timer->data;
  struct socket_address address;
  struct error error;
  if (!socket_address_parse(socket_address_discover(), &address, &error) ||
      !ipc_channel_open(&port->channel, port->loop, &address, &error)) {
    retry_later(port, error.message);
    return;
  }
  Pb__Bind bind = PB__BIND__INIT;
  bind.service_name = "ProducerPort";
  Pb__IpcFrame frame = PB__IPC_FRAME__INIT;
  WIRE_SET(frame, request_id, BIND_REQUEST_ID);
  frame.bind = &bind;
  ipc_channel_send(&port->channel, &frame);
}

bool producer_port_init(struct producer_port *port, uv_loop_t *loop) {
  port->loop = loop;
  port->retry_delay_ms = FIRST_RETRY_MS;
  port->channel = (struct ipc_channel){.on_frame = on_frame, .on_closed = on_closed};
  port->sink = (struct chunk_sink){&port->memory, add_chunk, commit_chunks, is_congested};
  port->retry_timer = handle_new_timer(loop, port);
  return port->retry_timer && !uv_timer_start(port->retry_timer, connect_now, 0, 0);
}

void producer_port_deinit(struct producer_port *port) {
  handle_close(port->retry_timer);
  port->retry_timer = NULL;
  ipc_channel_close(&port->channel);
  shared_memory_deinit(&port->memory);
}
