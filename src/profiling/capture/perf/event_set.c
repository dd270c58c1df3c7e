#include "src/profiling/capture/perf/event_set.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "src/profiling/capture/perf/access.h"
#include "src/profiling/capture/perf/cpu_choice.h"
#include "src/profiling/capture/perf/kernel_limits.h"

enum outcome { OPENED, FAILED, RING_TOO_LARGE };

// Room for the largest reading of a group, and what it says.
struct reading {
  uint64_t words[3 + 2 * MAX_EVENTS];
  struct group_reading group;
};

// How many events a CPU had at some time.
struct event_counts {
  size_t leaders, others;
};

static bool follows_tasks(const struct event_set *set) { return set->config->tasks.threads.count; }

static void close_events_since(struct cpu_events *events, struct event_counts old) {
  while (events->others.count > old.others) close(events->others.items[--events->others.count]);
  while (events->leaders.count > old.leaders) close(events->leaders.items[--events->leaders.count]);
}

static void close_events(struct cpu_events *events) {
  close_events_since(events, (struct event_counts){0});
  VECTOR_FREE(&events->leaders);
  VECTOR_FREE(&events->others);
  events->receipts = events->wakeup = -1;
  events->is_open = false;
}

static void close_ring(struct event_ring *ring) {
  ring_unmap(&ring->source.ring);
  close_at(&ring->fd);
}

static void destroy_cpu(struct cpu_events *events) {
  close_events(events);
  close_ring(&events->samples);
  close_ring(&events->changes);
  hash_map_free_all(&events->counts.thread_values);
  hash_map_free_all(&events->chosen_events);
  free(events);
}

void event_set_deinit(struct event_set *set) {
  VECTOR_EACH (events, &set->cpus) destroy_cpu(*events);
  VECTOR_FREE(&set->cpus);
}

static bool explain(const struct event_set *set, size_t index, struct error *error) {
  int failure = errno;
  access_explain_open(failure, set->config, &set->config->events.items[index], error);
  errno = failure;
  return false;
}

static bool explain_map(int failure, size_t bytes, struct error *error) {
  if (failure == EPERM) {
    return error_about(error, FIELD_RING_SIZE, 0,
                       "rings of %zu KiB on each CPU pass the locked-memory limit; lower {}, raise "
                       "ulimit -l or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK",
                       bytes / KIB);
  }
  return error_about(error, FIELD_RING_SIZE, 0,
                     "the kernel cannot make rings of %zu KiB on each CPU (%s); lower {}",
                     bytes / KIB, strerror(failure));
}

static enum outcome open_ring(const struct event_set *set, struct event_ring *ring, size_t bytes,
                              size_t wake_bytes, struct error *error) {
  struct perf_event_attr attr = event_attrs_for_ring(&set->plan, MIN(wake_bytes, INT32_MAX));
  ring->fd = kernel_open_event(&attr, follows_tasks(set) ? 0 : -1, (int)ring->cpu->number, -1);
  if (ring->fd < 0) {
    explain(set, 0, error);
    return FAILED;
  }
  if (ring_map(&ring->source.ring, ring->fd, bytes)) return OPENED;
  explain_map(errno, set->plan.ring_bytes, error);
  return RING_TOO_LARGE;
}

// Opens one event, which the CPU then owns. Returns -1, with errno, on failure.
static int open_event(struct cpu_events *events, const struct perf_event_attr *attr, pid_t task,
                      int group, const struct event_ring *ring) {
  AUTO_CLOSE int fd = kernel_open_event(attr, task, (int)events->number, group);
  if (fd < 0 || (ring && ring->fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd)))
    return -1;
  bool is_kept = ring == &events->samples ? VECTOR_PUSH(&events->leaders, fd)
                                          : VECTOR_PUSH(&events->others, fd);
  return is_kept ? take_fd(&fd) : -1;
}

// A task that has just ended is no failure.
static bool open_group(const struct event_set *set, struct cpu_events *events, pid_t task,
                       struct error *error) {
  int leader = -1;
  for (size_t i = 0; i < set->config->events.count; i++) {
    const struct event_spec *spec = &set->config->events.items[i];
    if (!(events->members >> i & 1)) continue;
    struct perf_event_attr attr = event_attrs_for_counting(&set->plan, i);
    int fd = open_event(events, &attr, task, leader, i ? NULL : &events->samples);
    if (fd < 0) return errno == ESRCH || explain(set, i, error);
    if (!i) leader = fd;
    const char *filter = spec->tracepoint ? spec->tracepoint->filter : NULL;
    if (filter && *filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter)) {
      return error_about(error, FIELD_FILTER, spec->index,
                         "the kernel refuses {} '%.200s'; use the fields in the "
                         "event's format file in tracefs",
                         filter);
    }
  }
  return true;
}

static bool attach_copier(const struct event_set *set, struct cpu_events *events,
                          struct error *error) {
  struct perf_event_attr attr = event_attrs_for_copier(&set->plan, false);
  events->wakeup = open_event(events, &attr, -1, -1, &events->changes);
  attr = event_attrs_for_copier(&set->plan, true);
  // The event for receipts shares the ring of the samples, but leads no group.
  events->receipts = events->wakeup < 0 ? -1 : open_event(events, &attr, -1, -1, NULL);
  if (events->receipts >= 0 &&
      !ioctl(events->receipts, PERF_EVENT_IOC_SET_OUTPUT, events->samples.fd))
    return set->copier->operations->attach(set->copier, events, error);
  return error_set(error, "the kernel refuses an event for its output (%s); run with sudo",
                   strerror(errno));
}

static bool open_events(const struct event_set *set, struct cpu_events *events,
                        struct error *error) {
  struct perf_event_attr changes = event_attrs_for_changes(&set->plan);
  events->members = 0;
  for (size_t i = 0; i < set->config->events.count; i++)
    events->members |= (uint64_t)cpu_choice_has_event(&set->config->events.items[i], events->number)
                       << i;
  bool is_sampled = cpu_choice_wants(set->config, events->number), has_all = true;
  for (size_t i = 0; i < MAX(set->config->tasks.threads.count, 1); i++) {
    pid_t task = follows_tasks(set) ? set->config->tasks.threads.items[i] : -1;
    if (events->changes.fd >= 0 && open_event(events, &changes, task, -1, &events->changes) < 0 &&
        errno != ESRCH) {
      return explain(set, 0, error);
    }
    if (is_sampled && has_all) has_all = open_group(set, events, task, error);
  }
  if (is_sampled && has_all && set->copier) has_all = attach_copier(set, events, error);
  // The CPU's changes are still needed, for the samples of other CPUs.
  if (!has_all) close_events_since(events, (struct event_counts){0, events->others.count});
  events->is_open = true;
  events->enabled_ns = 0;
  return has_all;
}

// A process may map its code on a CPU that is not sampled, so changes are taken from all.
static enum outcome add_cpu(struct event_set *set, uint32_t number, struct error *error) {
  const struct capture_config *config = set->config;
  struct cpu_events *events = calloc(1, sizeof *events);
  if (!events || !VECTOR_RESERVE(&set->cpus, set->cpus.count + 1)) {
    free(events);
    error_out_of_memory(error);
    return FAILED;
  }
  events->number = number;
  events->receipts = events->wakeup = -1;
  events->samples = events->changes = (struct event_ring){
      .source.id_bytes = records_id_bytes(&set->plan.layout), .cpu = events, .fd = -1};
  enum outcome outcome = OPENED;
  if (config->has_scope) outcome = open_ring(set, &events->changes, CHANGES_RING_BYTES, 1, error);
  if (outcome == OPENED && !config->poll_period_ms && cpu_choice_wants(config, number))
    outcome = open_ring(set, &events->samples, set->plan.ring_bytes,
                        event_attrs_wake_bytes(&set->plan), error);
  if (outcome != OPENED) {
    destroy_cpu(events);
    return outcome;
  }
  set->cpus.items[set->cpus.count++] = events;
  return open_events(set, events, error) ? OPENED : FAILED;
}

static enum outcome open_all(struct event_set *set, const struct cpu_mask *online,
                             struct error *error) {
  set->failed_cpus = 0;
  size_t sampled = 0;
  for (uint32_t number = 0; number < online->end; number++) {
    enum outcome outcome = online->has[number] ? add_cpu(set, number, error) : OPENED;
    if (outcome == RING_TOO_LARGE || (outcome == FAILED && !set->config->ignores_open_failure)) {
      return outcome;
    }
    if (outcome == FAILED) capture_config_word_error(set->config, error);
    if (outcome == FAILED && !set->failed_cpus++) set->first_failure = *error;
  }
  VECTOR_EACH (events, &set->cpus) sampled += (*events)->leaders.count;
  if (!sampled && !set->failed_cpus)
    error_set(error, "the process has ended; choose one that runs");
  return sampled ? OPENED : FAILED;
}

// Whether the kernel accepts an event of ours with these additions. Otherwise errno says why not.
static bool can_open(const struct event_set *set, uint64_t read_format, bool inherits_reading) {
  struct perf_event_attr attr = event_attrs_for_ring(&set->plan, 1);
  attr.read_format = read_format;
  attr.inherit = inherits_reading;
  attr.sample_type |= inherits_reading ? PERF_SAMPLE_READ : 0;
  AUTO_CLOSE int fd = kernel_open_event(&attr, follows_tasks(set) ? 0 : -1, sched_getcpu(), -1);
  return fd >= 0;
}

static bool may_read_fields(const struct event_set *set) {
  const struct event_spec *timebase = set->config->events.items;
  return timebase->tracepoint && !set->config->poll_period_ms && kernel_gives_tracepoint_fields();
}

bool event_set_open(struct event_set *set, const struct capture_config *config,
                    struct stack_copier *copier, struct error *error) {
  set->config = config;
  set->copier = copier;
  set->plan = (struct event_plan){config, .copier = copier ? &copier->needs : NULL};
  set->plan.inherits_readings = follows_tasks(set) && (can_open(set, 0, true) || errno != EINVAL);
  if (follows_tasks(set) &&
      (config->poll_period_ms || (config->events.count > 1 && !set->plan.inherits_readings))) {
    return error_set(
        error, "%s events on whole CPUs; run with sudo and without --inherit",
        config->poll_period_ms ? "poll_period_ms needs" : "before Linux 6.12, followers need");
  }
  struct cpu_mask online;
  if (!cpu_choice_read_online(&online))
    return error_set(error, "cannot list the CPUs; mount sysfs at /sys");
  size_t count = cpu_choice_count(config, &online);
  if (!count)
    return error_about(error, FIELD_CPUS, 0,
                       "{} leaves no CPU that is online and has the event; "
                       "choose others, or leave them out");
  if (may_read_fields(set)) tracepoint_fields_init(&set->fields, config->events.items);
  set->plan.has_fields = set->fields.event;
  set->max_chain_frames = kernel_setting("max_stack");
  set->plan.layout.read_format =
      BASE_READ_FORMAT | (can_open(set, PERF_FORMAT_LOST, false) ? PERF_FORMAT_LOST : 0);
  // Other instances, and this user's other processes, share the limit. Only trying finds what is
  // left.
  for (uint64_t lockable = kernel_lockable_bytes(), tried = 0;; lockable = tried * count) {
    event_attrs_plan(&set->plan, count, lockable);
    if (tried && tried == set->plan.ring_bytes) return false;
    enum outcome outcome = open_all(set, &online, error);
    if (outcome != RING_TOO_LARGE || !set->plan.ring_bytes) return outcome == OPENED;
    tried = set->plan.ring_bytes;
    event_set_deinit(set);
  }
}

static void enable_events_since(const struct cpu_events *events, struct event_counts old) {
  for (size_t i = old.others; i < events->others.count; i++)
    ioctl(events->others.items[i], PERF_EVENT_IOC_ENABLE, 0);
  for (size_t i = old.leaders; i < events->leaders.count; i++)
    ioctl(events->leaders.items[i], PERF_EVENT_IOC_ENABLE, 0);
}

// No CPU takes a sample until all report their changes.
void event_set_enable(struct event_set *set) {
  set->is_enabled = true;
  if (set->copier) set->copier->operations->set_enabled(set->copier, true);
  if (set->config->tasks.starts_at_exec) return;
  VECTOR_EACH (events, &set->cpus) {
    VECTOR_EACH (fd, &(*events)->others) ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
  }
  VECTOR_EACH (events, &set->cpus) enable_events_since(*events, (struct event_counts){0});
}

static bool add_thread_on_cpu(const struct event_set *set, struct cpu_events *events, pid_t tid) {
  struct perf_event_attr changes = event_attrs_for_changes(&set->plan);
  size_t old_leaders = events->leaders.count;
  if (events->changes.fd >= 0 && open_event(events, &changes, tid, -1, &events->changes) < 0)
    return false;
  if (!old_leaders) return true;  // The CPU is not sampled.
  return open_group(set, events, tid, &(struct error){0}) &&
         (!set->copier || events->leaders.count == old_leaders ||
          set->copier->operations->attach_task(set->copier, events->leaders.items[old_leaders]));
}

static bool has_room_for_thread(const struct event_set *set) {
  struct rlimit files = {0};
  size_t count = 0, sets = set->config->wall ? 2 : 1;
  getrlimit(RLIMIT_NOFILE, &files);
  VECTOR_EACH (events, &set->cpus)
    count += (*events)->leaders.count + (*events)->others.count + set->config->events.count + 3;
  errno = EMFILE;
  return sets * count <= kernel_descriptors_for_events(files.rlim_cur);
}

bool event_set_add_thread(struct event_set *set, pid_t tid) {
  AUTO_FREE struct event_counts *old = calloc(set->cpus.count, sizeof *old);
  if (!old || !has_room_for_thread(set)) return false;
  bool is_added = true;
  for (size_t i = 0; i < set->cpus.count; i++) {
    struct cpu_events *events = set->cpus.items[i];
    old[i] = (struct event_counts){events->leaders.count, events->others.count};
    is_added = is_added && add_thread_on_cpu(set, events, tid);
  }
  int failure = errno;
  for (size_t i = 0; i < set->cpus.count; i++) {
    if (is_added) {
      enable_events_since(set->cpus.items[i], old[i]);
    } else {
      close_events_since(set->cpus.items[i], old[i]);
    }
  }
  errno = failure;
  return is_added;
}

// Changes are still reported, since what /proc shows is corrected by them.
void event_set_disable(struct event_set *set) {
  set->is_enabled = false;
  VECTOR_EACH (events, &set->cpus)
    VECTOR_EACH (fd, &(*events)->leaders) ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
  if (set->copier) set->copier->operations->set_enabled(set->copier, false);
}

// False if the CPU has no leader of that index, or it cannot be read.
static bool read_group(const struct event_set *set, const struct cpu_events *events, size_t index,
                       struct reading *reading) {
  if (index >= events->leaders.count) return false;
  ssize_t size = read(events->leaders.items[index], reading->words, sizeof reading->words);
  struct cursor in = cursor_over(reading->words, MAX(size, 0));
  return records_take_group(&in, &set->plan.layout, &reading->group);
}

bool event_set_read_counts(const struct event_set *set, struct cpu_events *events) {
  struct reading reading;
  bool is_read = read_group(set, events, 0, &reading);
  if (is_read) cpu_counts_add_reading(&events->counts, events->members, &reading.group);
  return is_read;
}

uint64_t event_set_read_timebase(const struct event_set *set, const struct cpu_events *events) {
  struct reading reading;
  uint64_t count = 0;
  for (size_t i = 0; i < events->leaders.count; i++)
    if (read_group(set, events, i, &reading)) count += reading.group.words[0];
  return count;
}

// A task's event on one CPU is enabled wherever the task runs, so its time counts once for each
// CPU.
double event_set_read_running_share(const struct event_set *set) {
  const double noise = 0.98;  // The CPUs are not read at one moment.
  bool has_hardware = false;
  VECTOR_EACH (spec, &set->config->events) has_hardware |= event_spec_is_hardware(spec);
  if (!has_hardware) return 1;
  double enabled_ns = 0, running_ns = 0;
  VECTOR_EACH (events, &set->cpus) {
    if (follows_tasks(set) && !(*events)->leaders.count) return 1;
    for (size_t i = 0; i < (*events)->leaders.count; i++) {
      struct reading reading;
      if (!read_group(set, *events, i, &reading)) continue;
      enabled_ns +=
          (double)reading.group.enabled_ns / (double)(follows_tasks(set) ? set->cpus.count : 1);
      running_ns += (double)reading.group.running_ns;
    }
  }
  return running_ns < noise * enabled_ns ? running_ns / enabled_ns : 1;
}

// A follower's reading is one word.
static uint64_t read_lost(int fd) {
  uint64_t words[2];
  return fd >= 0 && read(fd, words, sizeof words) == sizeof words ? words[1] : 0;
}

uint64_t event_set_read_lost(const struct event_set *set, const struct cpu_events *events) {
  uint64_t lost = read_lost(events->receipts);
  struct reading reading;
  for (size_t i = 0; i < events->leaders.count; i++)
    if (read_group(set, events, i, &reading) && reading.group.stride > 1)
      lost += reading.group.words[1];
  return lost;
}

uint64_t event_set_read_lost_changes(const struct cpu_events *events) {
  uint64_t lost = 0;
  VECTOR_EACH (fd, &events->others)
    if (*fd != events->receipts && *fd != events->wakeup) lost += read_lost(*fd);
  return lost;
}

static bool has_been_offline(const struct event_set *set, struct cpu_events *events) {
  struct reading reading;
  if (!read_group(set, events, 0, &reading)) return false;
  bool stands_still = reading.group.enabled_ns == events->enabled_ns;
  events->enabled_ns = reading.group.enabled_ns;
  return stands_still;
}

bool event_set_follow_hotplug(struct event_set *set) {
  struct cpu_mask online;
  struct error ignored;
  bool has_changed = false;
  if (!set->is_enabled || follows_tasks(set) || !cpu_choice_read_online(&online)) return false;
  VECTOR_EACH (entry, &set->cpus) {
    struct cpu_events *events = *entry;
    if (!online.has[events->number] || has_been_offline(set, events)) close_events(events);
    // What its old events wrote is read first, with the old offsets.
    const struct ring *ring = &events->samples.source.ring;
    if (online.has[events->number] && !events->is_open &&
        (!ring->control || ring->position == ring_head(ring))) {
      cpu_counts_start_again(&events->counts);
      open_events(set, events, &ignored);
      enable_events_since(events, (struct event_counts){0});
      has_changed = true;
    }
    online.has[events->number] = false;
  }
  for (uint32_t number = 0; number < online.end; number++) {
    size_t count = set->cpus.count;
    if (online.has[number]) add_cpu(set, number, &ignored);
    if (set->cpus.count == count) continue;
    enable_events_since(set->cpus.items[count], (struct event_counts){0});
    has_changed = true;
  }
  return has_changed;
}
