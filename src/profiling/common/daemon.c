#include "src/profiling/common/daemon.h"

#include <errno.h>
#include <getopt.h>
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>

#include "src/base/file.h"
#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/base/version.h"
#include "src/profiling/helper/helper_main.h"

enum { EXIT_USAGE = 2 };

struct daemon {
  const struct daemon_options *options;
  struct producer *producer;
  uv_signal_t *signals[2];
};

// docs/reference/security.md explains each. With no new privileges, a helper's exec regains none.
static bool drop_capabilities(const struct daemon_options *options) {
  uint64_t kept = options->capabilities | CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_READ_SEARCH) |
                  CAPABILITY(DAC_OVERRIDE) | CAPABILITY(CHECKPOINT_RESTORE) | CAPABILITY(SETUID) |
                  CAPABILITY(SETGID) | CAPABILITY(SYS_CHROOT) | CAPABILITY(KILL);
  cap_t set = cap_get_proc();
  for (cap_value_t value = 0; set && value < (cap_value_t)cap_max_bits(); value++) {
    if (kept >> value & 1) continue;
    for (cap_flag_t flag = CAP_EFFECTIVE; flag <= CAP_INHERITABLE; flag++)
      cap_set_flag(set, flag, 1, &value, CAP_CLEAR);
  }
  bool is_dropped = set && !cap_set_proc(set) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  cap_free(set);
  return is_dropped;
}

static void release(void *context) {
  struct daemon *daemon = context;
  producer_destroy(daemon->producer);
  daemon->options->deinit(daemon->options->context);
  for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) handle_close(daemon->signals[i]);
}

static void on_signal(uv_signal_t *watcher, int number UNUSED) {
  producer_shut_down(((struct daemon *)watcher->data)->producer);
}

static int serve(const struct daemon_options *options) {
  uv_loop_t loop;
  int failure = drop_capabilities(options) ? uv_loop_init(&loop) : -errno;
  if (failure) {
    log_line("cannot start: %s", uv_strerror(failure));
    return EXIT_FAILURE;
  }
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);  // Memory files count against ulimit -f too. Helpers inherit this.
  // Left to itself, glibc raises this to the largest block ever freed, and then keeps twice that
  // at the end of the unwinder's arena, where malloc_trim does not reach.
  mallopt(M_MMAP_THRESHOLD, 256 * KIB);
  struct daemon daemon = {.options = options};
  struct error error;
  if (options->init(options->context, &loop, &error)) {
    struct producer_options producer = {options->producer_name,
                                        options->context->kind->name,
                                        instance_start,
                                        options->context,
                                        release,
                                        &daemon};
    daemon.producer = producer_create(&loop, &producer, &error);
  }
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
  AUTO_CLOSE int null = file_open_null();
  for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(null, fd);
}

// Takes what a printing function returned, and gives the exit status.
static int finish_printing(int result) {
  if (result >= 0 && !fflush(stdout)) return EXIT_SUCCESS;
  log_line("cannot write the output: %s; redirect it elsewhere", strerror(errno));
  return EXIT_FAILURE;
}

int daemon_main(int argc, char **argv, const struct daemon_options *options) {
  helper_main_if_asked(argc, argv);
  static const struct option flags[] = {{"background", no_argument, NULL, 'b'},
                                        {"version", no_argument, NULL, 'v'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  bool in_background = false;
  int flag;
  while ((flag = getopt_long(argc, argv, "h", flags, NULL)) == 'b') in_background = true;
  if (flag == 'h') return finish_printing(fputs(options->help, stdout));
  if (flag == 'v') return finish_printing(printf("%s " TPERF_VERSION "\n", options->program));
  if (flag != -1 || optind < argc) {
    log_line("it takes only --background, --version and --help");
    return EXIT_USAGE;
  }
  if (in_background) detach();
  return serve(options);
}
