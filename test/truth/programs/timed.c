// timed MODE MILLISECONDS: work and waits that time themselves. It prints what test/truth/judge.py
// reads.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../workloads/frames.h"

struct part {
  const char *name;
  void (*function)(long);
  atomic_long cpu_ns, wall_ns, waits, waiting_ns;
};

static long read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long count_blockings(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// The readings that are system calls lie outside the part's function and its wall time. So a
// profiler that favours system calls takes from the part.
static void run(struct part *part, long amount) {
  long blockings = count_blockings(), cpu_ns = -read_clock(CLOCK_THREAD_CPUTIME_ID);
  long wall_ns = -read_clock(CLOCK_MONOTONIC);
  part->function(amount);
  wall_ns += read_clock(CLOCK_MONOTONIC);
  cpu_ns += read_clock(CLOCK_THREAD_CPUTIME_ID);
  part->cpu_ns += cpu_ns;
  part->wall_ns += wall_ns;
  if (count_blockings() == blockings) return;
  part->waits++;
  part->waiting_ns += wall_ns - cpu_ns;
}

static void print(const struct part *part, bool is_a_wait) {
  printf("{\"part\": \"%s\", \"cpu\": %ld, \"wall\": %ld", part->name, part->cpu_ns, part->wall_ns);
  if (is_a_wait) printf(", \"waits\": %ld, \"waiting\": %ld", part->waits, part->waiting_ns);
  puts("}");
}

static void print_whole(void) {
  printf("{\"part\": \"\", \"cpu\": %ld}\n", read_clock(CLOCK_PROCESS_CPUTIME_ID));
}

#define PART(title, body, is_a_wait)                                       \
  FRAME static void title(long amount) {                                   \
    (void)amount;                                                          \
    body;                                                                  \
    STAY();                                                                \
  }                                                                        \
  static struct part title##_part = {.name = #title, .function = (title)}; \
  __attribute__((destructor)) static void print_##title(void) {            \
    if (title##_part.wall_ns) print(&title##_part, is_a_wait);             \
  }
#define WORK(title, body) PART(title, body, false)
#define WAIT(title, body) PART(title, body, true)

static long rounds_per_ms;
static int zeros, requests[2], replies[2];
static sem_t turns_of[2];

static inline __attribute__((always_inline)) void compute(long rounds) {
  for (unsigned long value = 1; rounds--;) {
    value = value * 31 + 7;
    __asm__ volatile("" : "+r"(value));
  }
}

// Microseconds become rounds, so that a part lasts about as long on any machine with no clock in
// its loop.
__attribute__((constructor)) static void calibrate(void) {
  enum { ROUNDS = 2000000 };
  long start_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
  compute(ROUNDS);
  rounds_per_ms = ROUNDS * 1000000L / (read_clock(CLOCK_THREAD_CPUTIME_ID) - start_ns);
  atexit(print_whole);
}

static void read_zeros(long count) {
  static char block[256 * 1024];
  while (count--)
    if (read(zeros, block, sizeof block) < 0) exit(1);
}

static void send_to(int file) {
  if (write(file, "", 1) != 1) exit(1);
}

static void pass(long side) {
  sem_post(&turns_of[!side]);
  sched_yield();
  while (sem_wait(&turns_of[side])) continue;
}

WORK(parse, compute(amount *rounds_per_ms / 1000))
WORK(solve, compute(amount *rounds_per_ms / 1000))
WORK(render, compute(amount *rounds_per_ms / 1000))
WORK(long_calls, read_zeros(amount))
WORK(short_calls, while (amount--) sink += getppid())
WORK(pass_turn, pass(amount))
WAIT(nap, usleep(amount))
WAIT(doze, usleep(amount))
WAIT(await_reply, sink += read(replies[0], &(char){0}, 1))

static bool has_cpu_time(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID) < budget_us * 1000; }

#define FOR_THE_WALL_TIME for (long end = now_us() + budget_us; now_us() < end;)

// Lengths vary, so that no part falls into step with a sampling period.
static long about(long amount) { return amount * 3 / 4 + random() % (amount / 2); }

static void phases(void) {
  zeros = open("/dev/zero", O_RDONLY);
  run(&parse_part, budget_us / 10);
  run(&solve_part, budget_us / 2);
  for (long end = thread_time_us() + budget_us / 5; thread_time_us() < end;)
    run(&long_calls_part, 500);
  while (has_cpu_time()) run(&render_part, 20000);
}

static void calls(void) {
  zeros = open("/dev/zero", O_RDONLY);
  while (has_cpu_time()) {
    run(&solve_part, about(300));
    run(&short_calls_part, about(1000));
    run(&parse_part, about(100));
    run(&long_calls_part, about(20));
  }
}

static void *take_turns(void *is_second) {
  while (sem_wait(&turns_of[!!is_second])) continue;
  while (has_cpu_time()) {
    run(&solve_part, about(100));
    run(&pass_turn_part, !!is_second);
  }
  sem_post(&turns_of[!is_second]);
  return NULL;
}

static void turns(void) {
  pthread_t second;
  sem_init(&turns_of[0], 0, 1);
  sem_init(&turns_of[1], 0, 0);
  pthread_create(&second, NULL, take_turns, &second);
  take_turns(NULL);
  pthread_join(second, NULL);
}

static void *run_to_the_end(void *part) {
  while (has_cpu_time()) run(part, 5000);
  return NULL;
}

static void crowd(void) {
  enum { THREADS = 8 };
  struct part *parts[THREADS] = {&parse_part, &render_part, &render_part, &solve_part,
                                 &solve_part, &solve_part,  &solve_part,  &solve_part};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run_to_the_end, parts[i]);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

// The operand is the microseconds of work between two naps.
static void bursts(void) {
  for (long work_us = strtol(operands[0], NULL, 10); has_cpu_time();) {
    run(&solve_part, about(work_us * 3 / 4));
    run(&parse_part, about(work_us / 4));
    run(&nap_part, about(300));
  }
}

static void *answer(void *unused) {
  while (read(requests[0], &(char){0}, 1) == 1) {
    usleep(about(30000));
    send_to(replies[1]);
  }
  return unused;
}

static void ask(void) {
  static pthread_t server;
  if (!server && (pipe(requests) || pipe(replies) || pthread_create(&server, NULL, answer, NULL)))
    exit(1);
  send_to(requests[1]);
  run(&await_reply_part, 0);
}

static void serve(void) {
  while (has_cpu_time()) {
    run(&parse_part, about(20000));
    ask();
    run(&render_part, about(60000));
  }
}

static void naps(void) { FOR_THE_WALL_TIME run(&nap_part, 650); }

static void waits(void) {
  budget_us /= 3;
  FOR_THE_WALL_TIME {
    run(&nap_part, about(2000));
    run(&solve_part, about(500));
  }
  FOR_THE_WALL_TIME ask();
  run(&doze_part, budget_us);
}

MAIN(MODE(phases), MODE(calls), MODE(turns), MODE(crowd), MODE(bursts), MODE(serve), MODE(naps),
     MODE(waits))
