// The bytes that a service sends, into a whole producer with a data source that only answers.
#include <sys/socket.h>

#include "src/base/handle.h"
#include "src/tracing/producer.h"
#include "src/tracing/socket_address.h"
#include "test/fuzz/fuzzer.h"

struct answerer {
  struct data_source source;
  struct data_source_host *host;
  uv_timer_t *timer;
};

static void on_timer(uv_timer_t *timer) {
  struct data_source_host *host = ((struct answerer *)timer->data)->host;
  host->on_stopped(host);
}

static void write_some(struct data_source *source) {
  static const uint8_t packet[5000];
  struct trace_writer *writer = ((struct answerer *)source)->host->writer;
  writer->write(writer, packet, sizeof packet);
}

static void flush(struct data_source *source, uint64_t request_id UNUSED) { write_some(source); }
static void stop(struct data_source *source) {
  uv_timer_start(((struct answerer *)source)->timer, on_timer, 0, 0);
}

static void destroy(struct data_source *source) {
  handle_close(((struct answerer *)source)->timer);
  free(source);
}

static struct data_source *start(void *loop, struct data_source_host *host,
                                 const Pb__DataSourceConfig *config) {
  struct answerer *answerer = config->name ? malloc(sizeof *answerer) : NULL;
  if (answerer)
    *answerer = (struct answerer){
        {flush, write_some, stop, .destroy = destroy}, host, handle_new_timer(loop, answerer)};
  return (struct data_source *)answerer;
}

static int listen_once(void) {
  char name[64];
  struct socket_address address;
  snprintf(name, sizeof name, "@tperf-fuzzer-%d", getpid());
  setenv("PERFETTO_PRODUCER_SOCK_NAME", name, true);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (!socket_address_parse(name, &address, &(struct error){0}) ||
      bind(fd, (struct sockaddr *)&address.storage, address.size) || listen(fd, 8))
    abort();
  return fd;
}

FUZZ() {
  static int listener;
  if (!listener) listener = listen_once();
  uv_loop_t loop;
  uv_loop_init(&loop);
  struct producer *producer =
      producer_create(&loop, &(struct producer_options){"p", "s", start, .start_context = &loop},
                      &(struct error){0});
  uv_run(&loop, UV_RUN_NOWAIT);
  AUTO_CLOSE int service = accept(listener, NULL, NULL);
  send(service, in.at, in.left, MSG_DONTWAIT | MSG_NOSIGNAL);
  for (int turn = 0; turn < 4; turn++) uv_run(&loop, UV_RUN_NOWAIT);
  producer_destroy(producer);
  uv_run(&loop, UV_RUN_DEFAULT);
  uv_loop_close(&loop);
  // On a slow machine the producer has connected again, which the next input must not get.
  while (!close(accept(listener, NULL, NULL))) continue;
}
