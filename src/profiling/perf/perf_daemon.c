#include "src/profiling/perf/perf_daemon.h"

#include "src/profiling/common/daemon.h"
#include "src/profiling/perf/instance.h"

static const char help[] =
    "Usage: traced_perf [--background]\n"
    "  or:  tperf daemon [--background]\n"
    "\n"
    "Offers the linux.perf data source, which samples callstacks and counters, to a Perfetto\n"
    "tracing service. It waits for the service, and reconnects when that restarts. SIGTERM or\n"
    "Ctrl-C finishes the running traces and exits.\n"
    "\n" DAEMON_FLAGS_HELP
    "\n"
    "PERFETTO_PRODUCER_SOCK_NAME names the service's socket: a path, @abstract, host:port or\n"
    "vsock://cid:port. By default it is /run/perfetto/traced-producer.sock if that folder\n"
    "exists, and otherwise /tmp/perfetto-producer.\n"
    "\n"
    "Example:\n"
    "  sudo traced_perf --background\n"
    "  perfetto --txt -c examples/cpu.txtpb -o cpu.pftrace\n";

static bool init(struct instance_context *base, uv_loop_t *loop, struct error *error) {
  return perf_context_init(base, loop, error) &&
         (bpf_spare_init(&((struct perf_context *)base)->spare_sampler, loop) ||
          error_out_of_memory(error));
}

static void deinit(struct instance_context *base) {
  bpf_spare_deinit(&((struct perf_context *)base)->spare_sampler);
  instance_context_deinit(base);
}

int perf_daemon_main(int argc, char **argv) {
  struct perf_context context = {0};
  struct daemon_options options = {
      "traced_perf", help, "perfetto.traced_perf", .context = &context.base, init, deinit};
  // Debian's kernels ask for CAP_SYS_ADMIN when perf_event_paranoid is 3, as it is by default.
  options.capabilities = CAPABILITY(PERFMON) | CAPABILITY(BPF) | CAPABILITY(SYS_ADMIN) |
                         CAPABILITY(IPC_LOCK) | CAPABILITY(SYSLOG) | CAPABILITY(SYS_NICE);
  return daemon_main(argc, argv, &options);
}
