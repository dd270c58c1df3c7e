// heapprofd: offers the android.heapprofd data source to a Perfetto tracing service.
#include "src/base/large_stack.h"
#include "src/profiling/common/daemon.h"
#include "src/profiling/memory/advice.h"
#include "src/profiling/memory/instance.h"

static const char help[] =
    "Usage: heapprofd [--background]\n"
    "\n"
    "Offers the android.heapprofd data source, which shows who allocates memory, to a Perfetto\n"
    "tracing service. It profiles processes that were started with " HEAP_LIBRARY_NAME
    " in\n"
    "LD_PRELOAD. SIGTERM or Ctrl-C finishes the running traces and exits.\n"
    "\n" DAEMON_FLAGS_HELP "\n" HEAP_SOCKET_VARIABLE
    " names the socket at which those processes find it: a path or @abstract.\n"
    "By default it is " HEAP_DEFAULT_SOCKET
    ". PERFETTO_PRODUCER_SOCK_NAME names the\n"
    "service's socket, as for traced_perf.\n"
    "\n"
    "Example:\n"
    "  sudo heapprofd --background\n"
    "  LD_PRELOAD=/usr/lib/tperf/" HEAP_LIBRARY_NAME
    " my-server &\n"
    "  perfetto --txt -c examples/heap.txtpb -o heap.pftrace\n";

static bool init(struct instance_context *base, uv_loop_t *loop, struct error *error) {
  const char *name = getenv(HEAP_SOCKET_VARIABLE);
  return heap_context_init((struct heap_context *)base, loop,
                           name && *name ? name : HEAP_DEFAULT_SOCKET, error);
}

static int start(int argc, char **argv) {
  struct heap_context context = {0};
  struct daemon_options options = {
      "heapprofd", help, HEAP_SOURCE_NAME, .context = &context.base, init, heap_context_deinit};
  return daemon_main(argc, argv, &options);
}

int main(int argc, char **argv) { return large_stack_run(start, argc, argv); }
