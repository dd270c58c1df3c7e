#include "src/profiling/capture/bpf/wait_hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "src/profiling/waits/wait_reason.h"

bool wait_hooks_open(struct wait_hooks *hooks, const struct bpf_sampler *sampler,
                     struct error *error) {
  if (!(hooks->object = bpf_sampler_load_hooks(sampler, error))) return false;
  hooks->threads = bpf_object__find_map_fd_by_name(hooks->object, "threads");
  struct bpf_program *program;
  bpf_object__for_each_program(program, hooks->object) {
    if (!VECTOR_RESERVE(&hooks->links, hooks->links.count + 1)) return error_out_of_memory(error);
    struct bpf_link *link = hooks->links.items[hooks->links.count++] = bpf_program__attach(program);
    if (!strcmp(bpf_program__name(program), "on_resumed")) {
      sampler->shared->samples_at_ends = link != NULL;
    } else if (!link) {
      return error_set(error, "the kernel will not run our program at %s (%s)",
                       bpf_program__section_name(program), strerror(errno));
    }
  }
  return true;
}

void wait_hooks_close(struct wait_hooks *hooks) {
  VECTOR_EACH (link, &hooks->links) bpf_link__destroy(*link);
  VECTOR_FREE(&hooks->links);
  bpf_object__close(hooks->object);
  hash_map_deinit(&hooks->reported);
}

static struct wait_facts facts_of(const struct wait_note *note, bool is_32_bit) {
  uint64_t arguments[] = {note->arguments[0], note->arguments[1], note->arguments[2]};
  struct wait_facts facts =
      is_32_bit ? (struct wait_facts){0} : wait_facts_of_call(note->call, arguments);
  if (facts.call == WAIT_IN_TRANSFER || facts.call == WAIT_IN_POLL_OF_ONE || !facts.call)
    facts.descriptor = facts.call ? wait_descriptor_of_mode(note->descriptor_mode) : WAIT_ON_OTHER;
  facts.is_preempted = note->state.is_preempted;
  facts.is_interruptible = note->state.is_interruptible;
  return facts;
}

static int64_t extra_ns(bool is_kept, uint64_t length_ns) {
  return (int64_t)(is_kept ? MAX(length_ns, WAIT_UNIT_NS) : 0) - (int64_t)length_ns;
}

// A short wait stands for as many as would fill the unit.
static struct wait_ending ending_of(const struct wait_note *note) {
  const struct wait_state *state = &note->state;
  struct wait_ending ending = {WAIT_ALONE, state->waker, state->came_by_network,
                               .queued_ns = note->queued_ns};
  if (!state->is_one_of_many) return ending;
  uint64_t length_ns = MAX(state->keeps_blocked ? note->blocked_ns : note->queued_ns, 1);
  ending.choice = state->keeps_blocked || state->keeps_queued ? WAIT_CHOSEN : WAIT_DROPPED;
  ending.count = MAX((WAIT_UNIT_NS + length_ns / 2) / length_ns, 1);
  ending.blocked_extra_ns = extra_ns(state->keeps_blocked, note->blocked_ns);
  ending.queued_extra_ns = extra_ns(state->keeps_queued, note->queued_ns);
  return ending;
}

enum sample_verdict wait_hooks_hand_over(struct wait_hooks *hooks, const struct wait_note *note,
                                         struct sample *sample, struct capture_sink *sink) {
  struct task_change change = {TASK_RESUMED, sample->time_ns - note->ended_ago_ns,
                               .tid = (pid_t)note->tid, .cpu = sample->cpu,
                               .wait = ending_of(note)};
  enum sample_verdict verdict = SAMPLE_UNWANTED;
  bool was_reported = note->kinds != NOTE_WAKES && hash_map_remove(&hooks->reported, note->tid);
  if (note->kinds & NOTE_WAKES) {
    sample->woken_tid = (pid_t)note->tid;
    return sink->on_sample(sink, sample);
  }
  if (note->kinds & NOTE_BEGINS && !(was_reported && note->kinds & NOTE_ENDS)) {
    sample->begins_wait = true;
    sample->time_ns -= note->blocked_ns + note->queued_ns;
    sample->wait = facts_of(note, sample->is_32_bit);
    sample->awake_ns = note->awake_ns;
    verdict = sink->on_sample(sink, sample);
  }
  if (note->kinds & NOTE_ENDS) sink->on_change(sink, &change);
  return verdict;
}

bool wait_hooks_watch_thread(const struct wait_hooks *hooks, pid_t tid) {
  struct watched_thread thread = {.waits_since_ns = clock_ns(CLOCK_MONOTONIC),
                                  .blocked_left_ns = WAIT_UNIT_NS / 2,
                                  .queued_left_ns = WAIT_UNIT_NS / 2};
  return !hooks->object || !bpf_map_update_elem(hooks->threads, &tid, &thread, BPF_NOEXIST);
}

// A wait that has lasted a unit is sure to be kept, and so its end will come.
static bool is_open_and_long(const struct wait_hooks *hooks, pid_t tid, uint64_t read_until_ns,
                             struct watched_thread *thread) {
  return !bpf_map_lookup_elem(hooks->threads, &tid, thread) && thread->state.lacks_sample &&
         thread->waits_since_ns && !thread->woken_at_ns && !thread->state.is_preempted &&
         thread->waits_since_ns + WAIT_UNIT_NS < read_until_ns;
}

void wait_hooks_report_open(struct wait_hooks *hooks, clockid_t clock, uint64_t read_until_ns,
                            struct capture_sink *sink) {
  uint64_t offset_ns = clock_ns(clock) - clock_ns(CLOCK_MONOTONIC);
  AUTO_BUFFER struct buffer copy = {0};
  // A thread that ends meanwhile makes the walk start again.
  size_t steps_left = hooks->object ? 4 * MAX_WATCHED_THREADS : 0;
  for (pid_t tid = 0; steps_left-- && !bpf_map_get_next_key(hooks->threads, &tid, &tid);) {
    struct watched_thread thread, later;
    struct sample sample = {.tid = tid};
    if (hash_map_get(&hooks->reported, tid) ||
        !is_open_and_long(hooks, tid, read_until_ns - offset_ns, &thread) ||
        !sink->read_blocked(sink, &sample, &copy) ||
        !is_open_and_long(hooks, tid, read_until_ns - offset_ns, &later) ||
        later.waits_since_ns != thread.waits_since_ns || !hash_map_put_id(&hooks->reported, tid, 1))
      continue;
    sample.time_ns = thread.waits_since_ns + offset_ns;
    if (sample.registers.valid) registers_set(&sample.registers, REGISTER_FP, thread.frame_pointer);
    if (!sample.registers.valid) sample.why_no_stack = STACK_BLOCKED;
    sink->on_sample(sink, &sample);
  }
}
