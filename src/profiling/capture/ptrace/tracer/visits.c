#include "src/profiling/capture/ptrace/tracer/visits.h"

#include <fcntl.h>
#include <math.h>
#include <sys/syscall.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/hazards.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"

#define LEAST_MEAN_GAP_NS UINT64_C(250000)
#define LEAST_SLEEP_NS UINT64_C(20000)
#define ON_TIME_NS UINT64_C(10000)
#define YIELD_NS UINT64_C(300000)
enum { VISITS_PER_PERIOD = 2, PERIODS_OF_VISITS = 50 };

// Since Linux 6.12, a thread that wakes takes the CPU at once only if its slice is the shorter.
static void shorten_slice(void) {
  enum { SLICE_NS = 400000 };
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.slice_ns = SLICE_NS;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void visits_init(struct tracer *tracer) {
  struct visits *visits = &tracer->visits;
  shorten_slice();
  sched_getaffinity(0, sizeof visits->allowed_cpus, &visits->allowed_cpus);
  visits->bound_cpus = visits->tick_cpus = visits->allowed_cpus;
  visits->schedule_file = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
  visits->details_file = open("/proc/self/sched", O_RDONLY | O_CLOEXEC);
  arc4random_buf(visits->random, sizeof visits->random);
}

void visits_ask(const struct tracer *tracer, struct traced_thread *thread) {
  thread->needs_visits_until_cpu_ns =
      thread->schedule.cpu_ns + PERIODS_OF_VISITS * tracer->settings.period_ns;
}

// An exposed thread is stopped only from another CPU.
static void avoid_cpu_of(const struct traced_thread *thread, cpu_set_t *cpus) {
  if (hazards_is_exposed(thread) && !hazards_is_resting(thread) && !thread->is_settled &&
      CPU_COUNT(cpus) > 1)
    CPU_CLR(thread->cpu, cpus);
}

// A real-time thread would not let us have its CPU.
static void choose_thread(struct tracer *tracer, struct traced_thread *thread) {
  struct visits *visits = &tracer->visits;
  thread->is_visited = thread->schedule.cpu_ns < thread->needs_visits_until_cpu_ns &&
                       tracer->now_ns - thread->ran_at_ns < IDLE_AFTER_NS &&
                       !thread->is_real_time && !hazards_is_exposed(thread) &&
                       CPU_ISSET(thread->cpu, &visits->allowed_cpus) &&
                       VECTOR_PUSH(&visits->threads, thread);
  if (thread->is_visited) CPU_SET(thread->cpu, &visits->wanted_cpus);
  visits->has_runners |= !thread->is_settled && !thread->is_visited;
  avoid_cpu_of(thread, &visits->tick_cpus);
}

void visits_choose_threads(struct tracer *tracer) {
  struct visits *visits = &tracer->visits;
  visits->threads.count = 0;
  visits->has_runners = false;
  CPU_ZERO(&visits->wanted_cpus);
  visits->tick_cpus = visits->allowed_cpus;
  if (!tracer->settings.takes_running || tracer->settings.takes_one_sample) return;
  VECTOR_EACH (process, &tracer->processes) {
    if ((*process)->is_idle) continue;
    VECTOR_EACH (thread, &(*process)->threads) choose_thread(tracer, *thread);
  }
}

static cpu_set_t choose_cpu(struct visits *visits, int count) {
  int cpu = -1;
  for (int left = 1 + (int)(erand48(visits->random) * count); left;)
    left -= CPU_ISSET(++cpu, &visits->wanted_cpus);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  return one;
}

static void bind_to(struct visits *visits, cpu_set_t cpus) {
  if (!CPU_EQUAL(&cpus, &visits->bound_cpus) && !sched_setaffinity(0, sizeof cpus, &cpus))
    visits->bound_cpus = cpus;
}

// A sample stands for the CPU time since the last. That is fair to bursts and to long runs alike
// only if visits have no rhythm, so their gaps are exponential.
static uint64_t choose_gap_ns(struct tracer *tracer, int cpu_count) {
  uint64_t mean_ns = tracer->settings.period_ns / VISITS_PER_PERIOD / cpu_count;
  double fraction = 1 - erand48(tracer->visits.random);
  return LEAST_SLEEP_NS + (uint64_t)(-log(fraction) * (double)MAX(mean_ns, LEAST_MEAN_GAP_NS));
}

// How long it takes at least until one of the threads is owed a sample.
static uint64_t find_rest_ns(const struct visits *visits, uint64_t now_ns) {
  uint64_t earliest_ns = UINT64_MAX;
  VECTOR_EACH (thread, &visits->threads)
    earliest_ns = MIN(earliest_ns, (*thread)->owed.due_from_ns);
  return earliest_ns - MIN(now_ns, earliest_ns);
}

// A tick is for whichever CPU is free, since it may take long.
uint64_t visits_prepare_sleep(struct tracer *tracer, uint64_t tick_ns) {
  struct visits *visits = &tracer->visits;
  int count = CPU_COUNT(&visits->wanted_cpus);
  uint64_t end_ns = tick_ns, now_ns = tracer_clock_ns(tracer);
  uint64_t gap_ns = count ? find_rest_ns(visits, now_ns) + choose_gap_ns(tracer, count) : 0;
  bool yields_cpu = tracer->awaited_count && now_ns < visits->yields_until_ns;
  visits->is_visiting = count && !yields_cpu && now_ns + gap_ns < tick_ns;
  bind_to(visits, visits->is_visiting ? choose_cpu(visits, count) : visits->tick_cpus);
  if (yields_cpu) end_ns = MIN(tick_ns, visits->yields_until_ns);
  if (visits->is_visiting) end_ns = tracer_clock_ns(tracer) + gap_ns;
  task_files_read_schedule_at(visits->schedule_file, &visits->schedule_before_sleep);
  return end_ns;
}

// The file "sched" has the time at which the scheduler last counted a thread's CPU time. That is
// when the thread left its CPU, and for us when we got it.
static uint64_t read_counted_at_ns(int file) {
  static const char key[] = "\nse.exec_start";
  char text[256] = "", *at;
  if (pread(file, text, sizeof text - 1, 0) <= 0 || !(at = strstr(text, key))) return 0;
  at += strlen(key);
  uint64_t whole_ms = strtoull(at + strspn(at, " :"), &at, 10);
  return whole_ms * NS_PER_MS + strtoull(at + (*at == '.'), NULL, 10);
}

static void read_own_turn(struct visits *visits) {
  const struct schedule *before = &visits->schedule_before_sleep;
  struct schedule now;
  visits->turn_began_ns = read_counted_at_ns(visits->details_file);
  visits->is_on_time &= task_files_read_schedule_at(visits->schedule_file, &now) &&
                        now.turns == before->turns + 1 &&
                        now.queued_ns < before->queued_ns + ON_TIME_NS;
}

// A tick may take so long that the scheduler counts our time again meanwhile.
bool visits_on_wake(struct tracer *tracer, bool has_timed_out) {
  struct visits *visits = &tracer->visits;
  visits->is_on_time = has_timed_out;
  visits->turn_began_ns = 0;
  if (has_timed_out && !visits->is_visiting && visits->has_runners) read_own_turn(visits);
  return has_timed_out && visits->is_visiting;
}

enum meeting visits_meet(struct tracer *tracer, struct traced_thread *thread) {
  struct visits *visits = &tracer->visits;
  if (!visits->turn_began_ns) read_own_turn(visits);
  // Before Linux 6.15, a kernel may be built without that file.
  if (!visits->turn_began_ns)
    return task_files_find_run_state(tracer, thread) == THREAD_PREEMPTED ? MET_LATE : NOT_MET;
  AUTO_CLOSE int details = file_open(O_RDONLY, "/proc/%d/sched", thread->tid);
  if (read_counted_at_ns(details) != visits->turn_began_ns) return NOT_MET;
  return visits->is_on_time ? MET_EXACTLY : MET_LATE;
}

// If we stayed, the kernel would move the thread to another CPU when we let it go.
void visits_yield_cpu(struct tracer *tracer) {
  tracer->visits.yields_until_ns = tracer_clock_ns(tracer) + YIELD_NS;
}
