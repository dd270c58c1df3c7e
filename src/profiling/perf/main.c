// traced_perf: offers the linux.perf data source to a Perfetto tracing service.
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/base/version.h"
#include "src/profiling/common/helper_main.h"
#include "src/profiling/perf/instance.h"
#include "src/tracing/producer.h"

static const char help[] =
    "Usage: traced_perf [--background]\n"
    "\n"
    "Offers the linux.perf data source, which samples callstacks and counters, to a Perfetto\n"
    "tracing service. It waits for the service, and reconnects when that restarts. SIGTERM or\n"
    "Ctrl-C finishes the running traces and exits.\n"
    "\n"
    "  --background  Detach from the terminal, and print the pid.\n"
    "  --version     Print the version.\n"
    "  -h, --help    Print this.\n"
    "\n"
    "PERFETTO_PRODUCER_SOCK_NAME names the service's socket: a path, @abstract, host:port or\n"
    "vsock://cid:port. By default it is /run/perfetto/traced-producer.sock if that folder\n"
    "exists, and otherwise /tmp/perfetto-producer.\n"
    "\n"
    "Example:\n"
    "  sudo traced_perf --background\n"
    "  perfetto --txt -c examples/cpu.txtpb -o cpu.pftrace\n";

enum { EXIT_USAGE = 2 };

struct daemon {
  struct perf_context context;  // First, since the producer has one pointer for both.
  struct producer *producer;
  uv_signal_t *signals[2];
};

static void release(void *context) {
  struct daemon *daemon = context;
  producer_destroy(daemon->producer);
  perf_context_deinit(&daemon->context);
  for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) handle_close(daemon->signals[i]);
}

static void on_signal(uv_signal_t *watcher, int number UNUSED) {
  producer_shut_down(((struct daemon *)watcher->data)->producer);
}

static int serve(void) {
  uv_loop_t loop;
  struct daemon daemon = {0};
  struct error error;
  int failure = uv_loop_init(&loop);
  if (failure) {
    log_line("cannot start: %s", uv_strerror(failure));
    return EXIT_FAILURE;
  }
  signal(SIGPIPE, SIG_IGN);
  struct producer_options options = {"perfetto.traced_perf", "linux.perf", perf_instance_start,
                                     release, &daemon};
  if (perf_context_init(&daemon.context, &loop, &error))
    daemon.producer = producer_create(&loop, &options, &error);
  if (daemon.producer) {
    daemon.signals[0] = handle_new_signal(&loop, SIGTERM, on_signal, &daemon);
    daemon.signals[1] = handle_new_signal(&loop, SIGINT, on_signal, &daemon);
  } else {
    log_line("cannot start: %s", error.message);
    release(&daemon);
  }
  uv_run(&loop, UV_RUN_DEFAULT);
  uv_loop_close(&loop);
  return daemon.producer ? EXIT_SUCCESS : EXIT_FAILURE;
}

// The working folder stays, since the socket's name may be relative.
static void detach(void) {
  pid_t pid = fork();
  if (pid < 0) log_line("cannot go into the background: %s", strerror(errno));
  if (pid > 0) printf("%d\n", pid);
  if (pid) exit(pid < 0);
  setsid();
  AUTO_CLOSE int null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(null, fd);
}

int main(int argc, char **argv) {
  helper_main_if_asked(argc, argv);
  static const struct option options[] = {{"background", no_argument, NULL, 'b'},
                                          {"version", no_argument, NULL, 'v'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
  bool in_background = false;
  int option;
  while ((option = getopt_long(argc, argv, "h", options, NULL)) == 'b') in_background = true;
  if (option == 'h' || option == 'v') {
    fputs(option == 'h' ? help : "traced_perf " TPERF_VERSION "\n", stdout);
    return EXIT_SUCCESS;
  }
  if (option != -1 || optind < argc) {
    log_line("it takes only --background, --version and --help");
    return EXIT_USAGE;
  }
  if (in_background) detach();
  return serve();
}
