#include "src/tracing/producer.h"

#include <sys/queue.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/base/vector.h"
#include "src/tracing/producer_port.h"
#include "src/tracing/wire.h"

enum {
  MAX_WRITER_ID = 32767,
  // The service does not tell us how long it waits for a flush. By default that is 5 s.
  FLUSH_DEADLINE_MS = 3000,
  FLUSH_REASON_MASK = 0xf,
  FLUSH_FOR_CLONE = 3,
  SYNC_DEADLINE_MS = 2000,
  SHRINK_MS = 3000,
};

struct hosted {
  struct data_source_host host;
  struct producer *producer;
  struct data_source *source;  // Null if it refused its config.
  struct chunk_writer chunks;
  bool is_stopping;
  uint64_t flush_asked;  // The last request ids.
  uint64_t flush_done;
  LIST_ENTRY(hosted) link;
};

struct flush {
  uint64_t request_id;
  uint64_t deadline_ms;
};

struct producer {
  struct producer_options options;
  struct producer_port port;
  LIST_HEAD(, hosted) instances;
  uint16_t last_writer_id;
  VECTOR(struct flush) flushes;  // Unanswered, oldest first.
  uv_timer_t *flush_timer;
  uv_timer_t *shutdown_timer;
  uv_timer_t *shrink_timer;  // Runs while there are instances.
  bool is_shutting_down;
};

static struct hosted *find(struct producer *producer, uint64_t instance_id) {
  struct hosted *hosted;
  LIST_FOREACH(hosted, &producer->instances, link) {
    if (hosted->host.instance_id == instance_id) break;
  }
  return hosted;
}

static void call_with_instance_id(struct producer *producer, enum port_method method, uint64_t id) {
  Pb__InstanceId request = PB__INSTANCE_ID__INIT;
  WIRE_SET(request, id, id);
  producer_port_call(&producer->port, method, &request.base);
}

static void call_with_writer(struct hosted *hosted, enum port_method method) {
  Pb__WriterCall request = PB__WRITER_CALL__INIT;
  WIRE_SET(request, writer_id, hosted->chunks.id);
  if (method == PORT_REGISTER_WRITER) {
    WIRE_SET(request, target_buffer, hosted->chunks.target_buffer);
  }
  producer_port_call(&hosted->producer->port, method, &request.base);
}

static bool owes_flush(const struct hosted *hosted, uint64_t request_id) {
  return hosted->flush_done < request_id && request_id <= hosted->flush_asked;
}

static void on_flush_deadline(uv_timer_t *timer);

// An answer covers all earlier requests too, so they are answered in order.
static void answer_flushes(struct producer *producer) {
  uint64_t now_ms = uv_now(producer->port.loop);
  uv_timer_stop(producer->flush_timer);
  while (producer->flushes.count) {
    struct flush flush = producer->flushes.items[0];
    struct hosted *hosted;
    LIST_FOREACH(hosted, &producer->instances, link) {
      if (!owes_flush(hosted, flush.request_id)) continue;
      if (now_ms < flush.deadline_ms) {
        uv_timer_start(producer->flush_timer, on_flush_deadline, flush.deadline_ms - now_ms, 0);
        return;
      }
      hosted->host.writer->flush(hosted->host.writer);
    }
    producer_port_answer_flush(&producer->port, flush.request_id);
    memmove(producer->flushes.items, producer->flushes.items + 1,
            --producer->flushes.count * sizeof flush);
  }
}

static void on_flush_deadline(uv_timer_t *timer) { answer_flushes(timer->data); }

static void on_flushed(struct data_source_host *host, uint64_t request_id) {
  struct hosted *hosted = CONTAINER_OF(host, struct hosted, host);
  hosted->flush_done = request_id;
  answer_flushes(hosted->producer);
}

static void flush_instances(struct producer *producer, const Pb__GroupCommand *command) {
  for (size_t i = 0; i < command->n_instance_ids; i++) {
    struct hosted *hosted = find(producer, command->instance_ids[i]);
    if (!hosted || !hosted->source) continue;
    hosted->flush_asked = command->request_id;
    hosted->host.is_flush_for_snapshot =
        (command->flush_flags & FLUSH_REASON_MASK) == FLUSH_FOR_CLONE;
    hosted->source->flush(hosted->source, command->request_id);
    hosted->host.is_flush_for_snapshot = false;
  }
  struct flush flush = {command->request_id, uv_now(producer->port.loop) + FLUSH_DEADLINE_MS};
  if (!VECTOR_PUSH(&producer->flushes, flush)) {
    producer_port_answer_flush(&producer->port, command->request_id);
  }
  answer_flushes(producer);
}

static void discard(struct hosted *hosted) {
  LIST_REMOVE(hosted, link);
  if (hosted->source) hosted->source->destroy(hosted->source);
  free(hosted);
}

static void on_shutdown_timer(uv_timer_t *timer) {
  struct producer *producer = timer->data;
  producer->options.on_shut_down(producer->options.context);
}

static void on_synced(struct producer_port *port) {
  struct producer *producer = CONTAINER_OF(port, struct producer, port);
  if (producer->is_shutting_down) uv_timer_start(producer->shutdown_timer, on_shutdown_timer, 0, 0);
}

static void on_shrink_timer(uv_timer_t *timer) {
  shared_memory_shrink(&((struct producer *)timer->data)->port.memory);
}

static void when_idle(struct producer *producer) {
  if (!LIST_EMPTY(&producer->instances)) return;
  uv_timer_stop(producer->shrink_timer);
  shared_memory_shrink(&producer->port.memory);
  shared_memory_trim(&producer->port.memory);
  if (!producer->is_shutting_down) return;
  producer_port_call(&producer->port, PORT_SYNC, NULL);
  uv_timer_start(producer->shutdown_timer, on_shutdown_timer,
                 producer->port.is_registered ? SYNC_DEADLINE_MS : 0, 0);
}

static void on_stopped(struct data_source_host *host) {
  struct hosted *hosted = CONTAINER_OF(host, struct hosted, host);
  struct producer *producer = hosted->producer;
  uint64_t instance_id = host->instance_id;
  host->writer->flush(host->writer);
  call_with_writer(hosted, PORT_UNREGISTER_WRITER);
  discard(hosted);
  answer_flushes(producer);
  call_with_instance_id(producer, PORT_NOTIFY_STOPPED, instance_id);
  when_idle(producer);
}

static void stop_instance(struct hosted *hosted) {
  if (hosted->is_stopping) return;
  hosted->is_stopping = true;
  if (hosted->source) {
    hosted->source->stop(hosted->source);
  } else {
    on_stopped(&hosted->host);
  }
}

// Chunks under a reused id can overwrite older ones in the service's buffer, so ids go round.
static uint16_t next_writer_id(struct producer *producer) {
  for (int tries = 0; tries < MAX_WRITER_ID; tries++) {
    producer->last_writer_id = producer->last_writer_id % MAX_WRITER_ID + 1;
    struct hosted *hosted;
    LIST_FOREACH(hosted, &producer->instances, link) {
      if (hosted->chunks.id == producer->last_writer_id) break;
    }
    if (!hosted) return producer->last_writer_id;
  }
  return 0;
}

static void start_instance(struct producer *producer, const Pb__StartCommand *command) {
  if (producer->is_shutting_down || !command->config || find(producer, command->instance_id))
    return;
  uint16_t writer_id = next_writer_id(producer);
  struct hosted *hosted = writer_id ? calloc(1, sizeof *hosted) : NULL;
  if (!hosted) {
    log_line("cannot start %s: out of memory or of writers", producer->options.source_name);
    return;
  }
  hosted->producer = producer;
  chunk_writer_init(&hosted->chunks, &producer->port.sink, writer_id,
                    command->config->target_buffer);
  hosted->host = (struct data_source_host){command->instance_id, &hosted->chunks.writer, on_flushed,
                                           .on_stopped = on_stopped};
  if (LIST_EMPTY(&producer->instances))
    uv_timer_start(producer->shrink_timer, on_shrink_timer, SHRINK_MS, SHRINK_MS);
  LIST_INSERT_HEAD(&producer->instances, hosted, link);
  call_with_writer(hosted, PORT_REGISTER_WRITER);
  hosted->source =
      producer->options.start(producer->options.start_context, &hosted->host, command->config);
  if (!hosted->source) hosted->host.writer->flush(hosted->host.writer);
}

static void on_command(struct producer_port *port, const Pb__Command *command) {
  struct producer *producer = CONTAINER_OF(port, struct producer, port);
  if (command->start) {
    start_instance(producer, command->start);
    call_with_instance_id(producer, PORT_NOTIFY_STARTED, command->start->instance_id);
  } else if (command->flush) {
    flush_instances(producer, command->flush);
  } else if (command->stop) {
    struct hosted *hosted = find(producer, command->stop->id);
    if (hosted) {
      stop_instance(hosted);
    } else {
      call_with_instance_id(producer, PORT_NOTIFY_STOPPED, command->stop->id);
    }
  } else if (command->clear) {
    for (size_t i = 0; i < command->clear->n_instance_ids; i++) {
      struct hosted *hosted = find(producer, command->clear->instance_ids[i]);
      if (hosted && hosted->source) hosted->source->clear_incremental_state(hosted->source);
    }
  }
}

static void discard_all(struct producer *producer) {
  for (struct hosted *hosted = LIST_FIRST(&producer->instances), *next; hosted; hosted = next) {
    next = LIST_NEXT(hosted, link);
    discard(hosted);
  }
  VECTOR_FREE(&producer->flushes);
}

static void on_disconnect(struct producer_port *port) {
  struct producer *producer = CONTAINER_OF(port, struct producer, port);
  discard_all(producer);
  when_idle(producer);
}

void producer_shut_down(struct producer *producer) {
  if (producer->is_shutting_down) return;
  producer->is_shutting_down = true;
  when_idle(producer);
  for (struct hosted *hosted = LIST_FIRST(&producer->instances), *next; hosted; hosted = next) {
    next = LIST_NEXT(hosted, link);
    stop_instance(hosted);
  }
}

struct producer *producer_create(uv_loop_t *loop, const struct producer_options *options,
                                 struct error *error) {
  struct producer *producer = calloc(1, sizeof *producer);
  if (producer) {
    producer->options = *options;
    producer->port = (struct producer_port){.producer_name = options->producer_name,
                                            .source_name = options->source_name,
                                            .on_command = on_command,
                                            .on_disconnect = on_disconnect,
                                            .on_synced = on_synced};
    producer->flush_timer = handle_new_timer(loop, producer);
    producer->shutdown_timer = handle_new_timer(loop, producer);
    producer->shrink_timer = handle_new_timer(loop, producer);
    if (producer->flush_timer && producer->shutdown_timer && producer->shrink_timer &&
        producer_port_init(&producer->port, loop)) {
      return producer;
    }
  }
  producer_destroy(producer);
  error_out_of_memory(error);
  return NULL;
}

void producer_destroy(struct producer *producer) {
  if (!producer) return;
  discard_all(producer);
  producer_port_deinit(&producer->port);
  handle_close(producer->flush_timer);
  handle_close(producer->shutdown_timer);
  handle_close(producer->shrink_timer);
  free(producer);
}
