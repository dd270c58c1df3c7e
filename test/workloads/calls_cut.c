// System calls that a stop could cut short. Each mode prints how many went otherwise than they
// would have, and then how many it made.
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#include "frames.h"

enum { BYTES = 1 << 20 };
static unsigned char out[BYTES], in[BYTES];
static int ends[2];
static _Atomic long broken;

static void repeat(void (*call)(void)) {
  long count = 0;
  for (long end = now_us() + budget_us; now_us() < end; count++) call();
  printf("%ld of %ld\n", broken, count);
}

// These are the waits that the kernel does not restart by itself.
static void wait_briefly(void) {
  static const struct timespec brief = {0, 20000};
  static int poller;
  sigset_t none;
  sigemptyset(&none);
  poller = poller ?: epoll_create1(0);
  for (int i = 0; i < 20000; i++) sink += i;
  broken += sigtimedwait(&none, NULL, &brief) != -1 || errno != EAGAIN;
  for (int i = 0; i < 20000; i++) sink += i;
  long start = now_us();
  broken += epoll_wait(poller, &(struct epoll_event){0}, 1, 1) != 0 || now_us() < start + 1000;
}

FRAME static void waits(void) { repeat(wait_briefly); }

static struct iovec halves[] = {{in, BYTES / 2}, {in + BYTES / 2, BYTES / 2}};

static void *receive(void *is_socket) {
  for (int turn = 0;; turn++) {
    ssize_t got = 0, part = 0;
    if (is_socket)
      got = turn % 2 ? recv(ends[0], in, BYTES, MSG_WAITALL)
                     : recvmsg(ends[0], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2},
                               MSG_WAITALL);
    while (!is_socket && got < BYTES && (part = read(ends[0], in + got, BYTES - got)) > 0)
      got += part;
    broken += got != BYTES || memcmp(in, out, BYTES) != 0;
  }
  return NULL;
}

static struct iovec parts[] = {{out, 1000},
                               {out + 1000, 0},
                               {out + 1000, BYTES / 2},
                               {out + 1000 + BYTES / 2, BYTES / 2 - 1000}};

static void write_each_way(void) {
  broken += write(ends[1], out, BYTES) != BYTES;
  broken += writev(ends[1], parts, 4) != BYTES;
  broken += pwritev2(ends[1], parts, 4, -1, 0) != BYTES;
}

static int file_of_bytes(void) {
  static int file;
  if (!file && write(file = memfd_create("out", 0), out, BYTES) != BYTES) exit(1);
  return file;
}

static void send_each_way(void) {
  broken += sendfile(ends[1], file_of_bytes(), &(off_t){0}, BYTES) != BYTES;
  broken += send(ends[1], out, BYTES, MSG_NOSIGNAL) != BYTES;
  broken += sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0) != BYTES;
}

static void transfer(void (*call)(void), void *is_socket) {
  pthread_t reader;
  for (int i = 0; i < BYTES; i++) out[i] = i % 251;
  if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) exit(1);
  pthread_create(&reader, NULL, receive, is_socket);
  repeat(call);
}

FRAME static void pipes(void) { transfer(write_each_way, NULL); }
FRAME static void sockets(void) { transfer(send_each_way, ends); }

static void fill(void) {
  static int zeros;
  zeros = zeros ?: open("/dev/zero", O_RDONLY);
  broken += getrandom(in, BYTES, 0) != BYTES;
  broken += read(zeros, in, BYTES) != BYTES || in[BYTES - 1] || in[BYTES - 2];
  broken += readv(zeros, halves, 2) != BYTES;
  broken += pread(zeros, in, BYTES, 0) != BYTES;
  broken += preadv(zeros, halves, 2, 0) != BYTES;
}

FRAME static void devices(void) { repeat(fill); }

static void copy(void) {
  static int target;
  target = target ?: memfd_create("in", 0);
  off_t from = 0, to = 0;
  broken += copy_file_range(file_of_bytes(), &from, target, &to, BYTES, 0) != BYTES || to != BYTES;
  broken += sendfile(target, file_of_bytes(), &(off_t){1}, BYTES) != BYTES - 1;
  broken += lseek(target, 1 - BYTES, SEEK_CUR) != 0;
}

FRAME static void files(void) { repeat(copy); }

// The kernel looks for a signal between the pages of each of these.
static void move_pages_about(void) {
  static int nowhere, target;
  nowhere = nowhere ?: open("/dev/null", O_WRONLY);
  target = target ?: memfd_create("in", 0);
  broken += sendfile(nowhere, file_of_bytes(), &(off_t){0}, BYTES) != BYTES;
  broken += write(ends[1], out, BYTES) != BYTES;
  broken += splice(ends[0], NULL, target, &(off_t){0}, 2UL * BYTES, 0) != BYTES;
  while (read(ends[0], in, BYTES) > 0) continue;
}

FRAME static void pages(void) {
  if (pipe2(ends, O_NONBLOCK) || fcntl(ends[0], F_SETPIPE_SZ, BYTES) < 0) exit(1);
  repeat(move_pages_about);
}

static void list_folder(void) {
  static long folder, whole;
  folder = folder ?: open("/proc/self/fd", O_RDONLY);
  lseek((int)folder, 0, SEEK_SET);
  long bytes = syscall(SYS_getdents64, folder, in, BYTES);
  whole = whole ?: bytes;
  broken += bytes != whole || bytes < 500L * 24;
}

FRAME static void folders(void) {
  for (int i = 0; i < 500; i++) broken += dup(STDOUT_FILENO) < 0;
  repeat(list_folder);
}

enum { BATCH = 64 };

// The socket holds only a few, so that both sides wait in the midst of a batch.
static void pass_batch(bool sends) {
  long numbers[BATCH];
  struct iovec spans[BATCH];
  struct mmsghdr batch[BATCH];
  for (int i = 0; i < BATCH; i++) {
    numbers[i] = sends ? i : -1;
    spans[i] = (struct iovec){&numbers[i], sizeof *numbers};
    batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &spans[i], .msg_iovlen = 1}};
  }
  // On arm64 a count takes the register of the descriptor, and now and then they are to be equal.
  int end = fcntl(ends[sends], F_DUPFD, (int)(now_us() % BATCH));
  broken +=
      (sends ? sendmmsg(end, batch, BATCH, 0) : recvmmsg(end, batch, BATCH, 0, NULL)) != BATCH;
  close(end);
  for (int i = 0; i < BATCH; i++) broken += numbers[i] != i;
}

static void send_batch(void) { pass_batch(true); }

static void *receive_batches(void *unused) {
  for (;;) pass_batch(false);
  return unused;
}

FRAME static void batches(void) {
  if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) ||
      setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)))
    exit(1);
  pthread_create(&(pthread_t){0}, NULL, receive_batches, NULL);
  repeat(send_batch);
}

// Up to Linux 6.10 the kernel gives back all the pages at a signal, so the call starts anew.
static void allocate(void) {
  int file = memfd_create("large", 0);
  broken += posix_fallocate(file, 0, 64L * BYTES) != 0;
  close(file);
}

FRAME static void allocations(void) { repeat(allocate); }

// The verifier fails with EAGAIN at a signal. It takes root.
static void load_program(void) {
  enum { LENGTH = 40000 };
  static struct bpf_insn code[LENGTH];
  for (int i = 0; i < LENGTH; i++) code[i].code = BPF_ALU64 | BPF_MOV | BPF_K;
  code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
  union bpf_attr request = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                            .insn_cnt = LENGTH,
                            .insns = (uintptr_t)code,
                            .license = (uintptr_t) ""};
  broken += close((int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request)) != 0;
}

FRAME static void loads(void) { repeat(load_program); }

static void *send_ignored_signals(void *thread) {
  while (!usleep(300)) pthread_kill(*(pthread_t *)thread, SIGURG);
  return NULL;
}

// A signal that is ignored reaches a thread only while it is traced.
static void among_signals(void (*call)(void)) {
  static pthread_t self;
  self = pthread_self();
  pthread_create(&(pthread_t){0}, NULL, send_ignored_signals, &self);
  repeat(call);
}

FRAME static void pestered_allocations(void) { among_signals(allocate); }
FRAME static void pestered_loads(void) { among_signals(load_program); }

// These counts are short by nature. To finish such a call would merge two messages, or count twice.
static void pass_messages(void) {
  static int counter;
  uint64_t ones[] = {1, 1}, count = 0;
  counter = counter ?: eventfd(0, 0);
  for (int i = 0; i < 2; i++) broken += send(ends[1], out, 10, 0) != 10;
  broken += recv(ends[0], in, 20, MSG_WAITALL) != 10;
  broken += recv(ends[0], in, 20, MSG_DONTWAIT) != 10;
  // Newer kernels refuse the longer buffer.
  if (write(counter, ones, sizeof ones) > 0)
    broken += read(counter, &count, sizeof count) < 0 || count != 1;
}

FRAME static void messages(void) {
  if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends)) exit(1);
  repeat(pass_messages);
}

static volatile sig_atomic_t alarms;
static void on_alarm(int signal) { alarms += signal == SIGALRM; }

static void mask_alarm(int how) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(how, &alarm, NULL);
}

// A signal that comes during a wait must still end it, and nothing else may. The delays vary, so
// that some signals come before a stop, some during it and some after.
static void await_alarm(void) {
  static int poller, turn;
  sigset_t none;
  sigemptyset(&none);
  poller = poller ?: epoll_create1(0);
  alarms = 0;
  long start = now_us();
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 16 << turn++ % 8}}, NULL);
  broken += epoll_pwait(poller, &(struct epoll_event){0}, 1, 1000, &none) != -1 || errno != EINTR ||
            alarms != 1 || now_us() > start + 1000000;
}

FRAME static void signals(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  mask_alarm(SIG_BLOCK);
  repeat(await_alarm);
}

static int decoy[2];

// On arm64 a result is in the register of a call's first argument. So this leaves another pipe
// there, for whoever takes the handler's return for that of the call.
FRAME static int leave_decoy(void) { return decoy[1]; }

static void on_alarm_with_decoy(int signal) {
  on_alarm(signal);
  leave_decoy();
}

// A call may end early only if a handler has run. No two have the same registers.
static void suffer_alarms(void) {
  static int poller, turn;
  sigset_t none;
  sigemptyset(&none);
  if (!poller) setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  poller = poller ?: epoll_create1(0);
  // Much of this loop's time goes on returning from the handler.
  for (long end = now_us() + 4000; now_us() < end;) {
    raise(SIGALRM);
    broken += epoll_pwait(poller, &(struct epoll_event){0}, 1, 1000 + turn++, &none) != -1 ||
              errno != EINTR;
  }
  mask_alarm(SIG_UNBLOCK);
  for (int i = 0; i < 4; i++) {
    int before = alarms;
    broken += epoll_wait(poller, &(struct epoll_event){0}, 1, 1000 + turn++) != -1 ||
              errno != EINTR || alarms == before;
  }
  for (ssize_t done = 0; done < BYTES; turn++) {
    ssize_t before = alarms, wanted = MIN(BYTES - done, BYTES / 4 + turn % 4096);
    ssize_t part = write(ends[1], out + done, wanted);
    broken += part != wanted && (alarms == before || (part < 0 && errno != EINTR));
    done += MAX(part, 0);
  }
  mask_alarm(SIG_BLOCK);
  broken += read(decoy[0], &(char){0}, 1) > 0;
}

static void handle_alarms(int flags) {
  struct sigaction action = {.sa_handler = on_alarm_with_decoy, .sa_flags = flags};
  if (pipe(decoy) || fcntl(decoy[0], F_SETFL, O_NONBLOCK) || sigaction(SIGALRM, &action, NULL))
    exit(1);
  mask_alarm(SIG_BLOCK);  // The reader inherits this.
  transfer(suffer_alarms, NULL);
}

FRAME static void handlers(void) { handle_alarms(0); }

FRAME static void signal_stack(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  handle_alarms(SA_ONSTACK);
}

static void send_and_wait(void) {
  broken += sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0) != BYTES;
  wait_briefly();
#if defined(__x86_64__)  // docs/reference/stopping.md has the limit on arm64.
  for (int i = 0; i < 20; i++) broken += usleep(1) != 0;
#endif
}

// The filter kills it for calls that it never makes by itself.
FRAME static void sandbox(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sendto, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sigaltstack, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
  };
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
            &(struct sock_fprog){sizeof rules / sizeof *rules, rules}))
    exit(1);
  transfer(send_and_wait, ends);
}

MAIN(MODE(waits), MODE(pipes), MODE(sockets), MODE(devices), MODE(files), MODE(messages),
     MODE(signals), MODE(handlers), MODE(signal_stack), MODE(sandbox), MODE(pages), MODE(folders),
     MODE(batches), MODE(allocations), MODE(loads), MODE(pestered_allocations),
     MODE(pestered_loads))
