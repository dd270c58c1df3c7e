// tperf doctor: checks what profiling needs of this machine, and says how to mend what it lacks.
#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "src/base/file.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/cli/options/event_text.h"
#include "src/profiling/cache/cache_folder.h"
#include "src/profiling/capture/bpf/program.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/capture/perf/trial.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/perf/event_config.h"
#include "src/profiling/symbols/kallsyms.h"
#include "src/tracing/socket_address.h"

static const char help[] =
    "Usage: tperf doctor\n"
    "\n"
    "Checks permissions, BPF, limits, the PMU, tracefs, the tracing service and the cache, and\n"
    "prints the command that mends each problem. It changes nothing. The exit status is 1 if this\n"
    "user cannot record at all.\n"
    "\n"
    "Example:\n"
    "  tperf doctor\n";

enum verdict { FINE, LIMITED, BROKEN };

PRINTF_LIKE(3) static void say(enum verdict verdict, const char *subject, const char *format, ...) {
  static const char *const words[] = {"ok", "limit", "FAIL"}, *const colors[] = {"32", "33", "31"};
  bool has_color = arguments_allow_color(stdout);
  if (has_color) printf("\033[%sm", colors[verdict]);
  printf("%-6s%s%-14s ", words[verdict], has_color ? "\033[0m" : "", subject);
  CALL_WITH_FORMAT(vfprintf, stdout);
  putchar('\n');
}

#define MEND "\n                       $ "

static enum perf_access check_permissions(bool may_trace) {
  enum perf_access access = access_find();
  struct error error;
  if (access == ACCESS_NONE) {
    access_explain(errno, ACCESS_OWN_USER_TIME, &error);
    say(may_trace ? LIMITED : BROKEN, "permissions", "%s", error.message);
  } else if (access == ACCESS_OWN_USER_TIME) {
    say(LIMITED, "permissions",
        "your own programs, outside the kernel; for time in the kernel:" MEND
        "sudo sysctl kernel.perf_event_paranoid=1");
  } else if (access == ACCESS_OWN_TASKS) {
    say(LIMITED, "permissions",
        "your own programs; for -a, --cgroup and --cmdline use sudo, or:" MEND
        "sudo sysctl kernel.perf_event_paranoid=0");
  } else {
    say(FINE, "permissions", "every process, with its time in the kernel");
  }
  return access;
}

// Tries the events that `tperf record` opens when it has no option.
static bool can_open_events(enum perf_access access, struct error *error) {
  struct capture_config config = event_config_defaults().capture;
  struct event_spec clock = {.counter = PB__COUNTER__SW_CPU_CLOCK};
  config.events.items = &clock;
  config.frequency = 1;
  config.name_field = event_text_name_field;
  return trial_open_events(&config, access, 1, error) || capture_config_word_error(&config, error);
}

// The programs are loaded, and attached to nothing.
static bool check_capture(enum perf_access *access) {
  struct bpf_sampler sampler = {.block_count = 1};
  struct error error;
  if (*access && !can_open_events(*access, &error)) {
    say(LIMITED, "capture", "only by stopping threads; perf events cannot start: %s",
        error.message);
    *access = ACCESS_NONE;
    return false;
  }
  bool is_loaded = bpf_sampler_load(&sampler, &error);
  for (uint32_t runtime = RUNTIME_NONE + 1; is_loaded && runtime < RUNTIME_ID_LIMIT; runtime++)
    if (!bpf_sampler_load_copier(&sampler, runtime, &error))
      say(LIMITED, "runtimes", "%s", error.message);
  bpf_sampler_unload(&sampler);
  if (is_loaded) {
    say(FINE, "capture", "by BPF: whole stacks, and no copy for other processes");
  } else if (!*access) {
    say(LIMITED, "capture", "only by stopping threads; not BPF, since %s", error.message);
  } else {
    say(LIMITED, "capture", "by perf, which cuts stacks at 64 KiB; not BPF, since %s",
        error.message);
  }
  return is_loaded;
}

static bool check_tracing(void) {
  struct error error;
  int64_t yama_scope = 0;
  file_read_number(&yama_scope, "/proc/sys/kernel/yama/ptrace_scope");
  bool may_trace = trace_access_check_children(&error);
  if (!may_trace) {
    say(LIMITED, "stopping", "%s", error.message);
  } else if (yama_scope && geteuid()) {
    say(LIMITED, "stopping",
        "commands that tperf starts; for -p and `tperf stacks` use sudo, or:" MEND
        "sudo sysctl kernel.yama.ptrace_scope=0");
  } else {
    say(FINE, "stopping", "commands, -p and `tperf stacks` work without perf events");
  }
  return may_trace;
}

static void check_limits(bool has_bpf) {
  enum { WANTED_RING_MIB = 4, WANTED_RATE = 10000, DESCRIPTORS_PER_CPU = 4 };
  uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN), lockable = kernel_lockable_bytes();
  if (lockable == UINT64_MAX) {
    say(FINE, "locked memory", "no limit");
  } else if (has_bpf || lockable / cpus > WANTED_RING_MIB * MIB + MIB / 4) {
    say(FINE, "locked memory", "%" PRIu64 " KiB for each CPU", lockable / cpus / KIB);
  } else {
    say(LIMITED, "locked memory",
        "%" PRIu64 " KiB for each CPU, so deep stacks may be cut at 1000 Hz; for more:" MEND
        "sudo sysctl kernel.perf_event_mlock_kb=17408",
        lockable / cpus / KIB);
  }
  int64_t rate = kernel_setting("max_sample_rate");
  say(rate >= WANTED_RATE ? FINE : LIMITED, "sample rate", "up to %" PRId64 " Hz%s", rate,
      rate >= WANTED_RATE ? ""
                          : "; for more:" MEND
                            "sudo sysctl kernel.perf_event_max_sample_rate=100000");
  struct rlimit files = {0};
  getrlimit(RLIMIT_NOFILE, &files);
  bool has_enough = files.rlim_max >= 256 + DESCRIPTORS_PER_CPU * cpus;
  say(has_enough ? FINE : LIMITED, "open files", "up to %llu%s", (unsigned long long)files.rlim_max,
      has_enough ? "" : "; for more:" MEND "sudo prlimit --pid $$ --nofile=65536");
}

static void check_events(enum perf_access rights) {
  if (access_can_sample(PB__COUNTER__HW_CPU_CYCLES, rights)) {
    say(FINE, "PMU", "hardware events work");
  } else if (rights) {
    say(LIMITED, "PMU",
        "none, so only software events work; a hypervisor must expose it (QEMU: -cpu host)");
  }
  const char *tracefs = event_spec_find_tracefs();
  if (!tracefs) {
    say(LIMITED, "tracefs",
        "not mounted, so there are no tracepoints; to mount it:" MEND
        "sudo mount -t tracefs none /sys/kernel/tracing");
  } else if (access(tracefs, X_OK)) {
    say(LIMITED, "tracefs",
        "only root may read %s; for a tracepoint:" MEND "sudo tperf record -e ...", tracefs);
  } else {
    say(FINE, "tracefs", "at %s", tracefs);
  }
  if (kallsyms_is_readable()) {
    say(FINE, "kernel names", "readable");
  } else {
    say(LIMITED, "kernel names",
        "hidden from this user; for -k, record with sudo after:" MEND
        "sudo sysctl kernel.kptr_restrict=1");
  }
}

static void check_cache(void) {
  AUTO_CACHE_FOLDER struct cache_folder folder;
  struct error error;
  if (cache_folder_open(&folder, false, &error)) {
    say(FINE, "cache", "at %s, with %" PRIu64 " of at most %" PRIu64 " MiB", folder.path,
        howmany(cache_folder_used_bytes(&folder), MIB), folder.limit_bytes / MIB);
  } else {
    say(cache_folder_is_off() ? FINE : LIMITED, "cache",
        "none, so each recording reads its files afresh: %s", error.message);
  }
}

static void check_service(void) {
  const char *name = socket_address_discover();
  struct socket_address address;
  struct error error;
  if (!socket_address_parse(name, &address, &error)) {
    say(LIMITED, "service", "PERFETTO_PRODUCER_SOCK_NAME is not valid: %s", error.message);
    return;
  }
  AUTO_CLOSE int fd = socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){2, 0}, sizeof(struct timeval));
  if (fd >= 0 && !connect(fd, (struct sockaddr *)&address.storage, address.size)) {
    say(FINE, "service", "answers at %s; `perfetto --query` lists linux.perf once traced_perf runs",
        name);
  } else {
    say(LIMITED, "service",
        "none at %s (%s); tperf needs none, but for `perfetto`:" MEND
        "sudo apt install perfetto && sudo systemctl start traced traced-perf",
        name, strerror(errno));
  }
}

int doctor_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  arguments_next(&arguments);
  if (optind < argc) arguments_fail(&arguments, "it takes no argument; remove '%s'", argv[optind]);
  bool may_trace = check_tracing();
  enum perf_access access = check_permissions(may_trace);
  check_limits(check_capture(&access));
  check_events(access);
  check_service();
  fflush(stdout);  // The cache's file system may hang.
  check_cache();
  return access || may_trace ? EXIT_SUCCESS : EXIT_FAILURE;
}
