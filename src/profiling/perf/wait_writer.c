#include "src/profiling/perf/wait_writer.h"

#include <sys/sysinfo.h>

#include "src/profiling/waits/wait_verdict.h"

// A sample that waits to be written.
struct held_stack {
  struct sample_head head;
  struct wait_stack *stack;  // Null for a waker whose stack we lack.
};

struct wait {
  struct held_stack held;  // Its time is the start of what is not written yet.
  struct wait_beginning beginning;
  // A waiter for an interpreter's lock times out, asks for the lock, and waits again. This is the
  // end of a wait that may go on so, and otherwise zero.
  uint64_t paused_at_ns;
  struct wait_ending ending;
};

// Perfetto sorts a CPU's samples by time, and takes each one's weight from the totals of the one
// before. So one that is written late, as a waker's is, must not seem to be earlier.
static void write_times(struct wait_writer *writer, struct sample_head head,
                        struct frame_stack stack, const uint64_t added[TIME_COUNT],
                        const struct own_fields *own) {
  struct cpu_totals *totals = packet_writer_totals(writer->packets, head.cpu);
  uint64_t counts[TIME_COUNT];
  size_t count = 0;
  if (totals) head.time_ns = totals->written_at_ns = MAX(head.time_ns, totals->written_at_ns + 1);
  for (size_t time = 0; totals && time < TIME_COUNT; time++) {
    totals->times_ns[time] += added[time];
    if (!time || time >= time_first_follower(writer->wall_period_ns))
      counts[count++] = totals->times_ns[time];
  }
  packet_writer_write(writer->packets, head, counts, count, stack, own);
}

static void free_held(struct wait_writer *writer, struct held_stack *held) {
  if (held) wait_stacks_release(&writer->stacks, held->stack);
  free(held);
}

static void free_wait(struct wait_writer *writer, struct wait *wait) {
  free_held(writer, &wait->held);
  writer->packets->totals->read++;
}

// Writes the waker's own sample, if the wait has one. Returns the kind of waker that the trace
// shows.
static enum waker_kind write_waker(struct wait_writer *writer, const struct wait *wait,
                                   enum waker_kind kind, uint64_t blocked_ns) {
  struct held_stack *waker = hash_map_remove(&writer->wakers, wait->held.head.tid);
  if (kind == WAKER_THREAD) kind = !waker ? WAKER_STRANGER : waker->stack ? kind : WAKER_UNSEEN;
  if (kind == WAKER_THREAD && blocked_ns) {
    writer->packets->totals->read++;
    write_times(writer, waker->head, waker->stack->stack,
                (uint64_t[TIME_COUNT]){[TIME_WOKEN] = blocked_ns},
                &(struct own_fields){.woken_tid = wait->held.head.tid});
  }
  free_held(writer, waker);
  return kind;
}

static uint64_t add_signed(uint64_t time_ns, int64_t extra_ns) {
  return (uint64_t)MAX((int64_t)time_ns + extra_ns, 0);
}

static void write_wait(struct wait_writer *writer, const struct wait *wait, uint32_t cpu_number,
                       uint64_t time_ns, struct wait_ending ending) {
  struct sample_head head = wait->held.head;
  uint64_t length_ns = time_ns - MIN(head.time_ns, time_ns);
  uint64_t queued_ns = MIN(ending.queued_ns, length_ns);
  uint64_t blocked_ns = add_signed(length_ns - queued_ns, ending.blocked_extra_ns);
  queued_ns = add_signed(queued_ns, ending.queued_extra_ns);
  struct own_fields own = {
      blocked_ns ? wait_verdict(wait->beginning.facts, &wait->held.stack->signs, &ending)
                 : REASON_RUN_QUEUE,
      .has_count = ending.choice != WAIT_ALONE, ending.count,
      .length_ns = ending.choice == WAIT_CHOSEN ? length_ns : 0,
      .awake_ns = wait->beginning.facts.is_preempted ? 0 : wait->beginning.awake_ns};
  ending.waker = write_waker(writer, wait, ending.waker, blocked_ns);
  if (own.reason != REASON_RUN_QUEUE) {
    own.queued_ns = queued_ns;
    own.waker = ending.waker;
  }
  uint64_t added[TIME_COUNT] = {blocked_ns + queued_ns, [TIME_WAITING] = blocked_ns + queued_ns};
  added[time_of_reason(own.reason)] = blocked_ns;
  added[time_of_reason(REASON_RUN_QUEUE)] += queued_ns;
  head.cpu = cpu_number;
  head.time_ns = time_ns;
  write_times(writer, head, wait->held.stack->stack, added, &own);
}

static void finish_paused(struct wait_writer *writer, pid_t tid) {
  struct wait *wait = hash_map_get(&writer->waits, tid);
  if (!wait || !wait->paused_at_ns) return;
  hash_map_remove(&writer->waits, tid);
  write_wait(writer, wait, wait->held.head.cpu, wait->paused_at_ns, wait->ending);
  free_wait(writer, wait);
}

// Perf's copy shows the call only in the stack, and so the descriptor is looked at only now. By
// then its number may be another's, which is seldom a socket's if this was none. If it has been
// closed, it was what it had been before.
static enum wait_descriptor find_descriptor(struct wait_writer *writer, const struct wait *wait) {
  struct wait_facts facts = wait->beginning.facts;
  if (facts.call || facts.descriptor || !facts.argument ||
      wait->held.stack->signs.call != WAIT_IN_TRANSFER)
    return facts.descriptor;
  AUTO_BUFFER struct buffer name = {0};
  AUTO_FREE char *link = proc_file_read_link(writer->proc, wait->held.head.tid,
                                             buffer_format(&name, "fd/%d", (int)facts.argument));
  uint64_t key = hash_mix(wait->held.head.tid) ^ facts.argument;
  uint64_t *known = &writer->sockets[key % COUNT_OF(writer->sockets)];
  if (link) *known = wait_descriptor_of_link(link) == WAIT_ON_SOCKET ? key : 0;
  return *known == key ? WAIT_ON_SOCKET : WAIT_ON_UNKNOWN;
}

static bool goes_on(const struct wait *paused, const struct entry *entry,
                    const struct wait_stack *stack) {
  const struct wait_beginning *beginning = (const struct wait_beginning *)entry->words;
  return paused && paused->paused_at_ns && paused->held.stack == stack &&
         !beginning->facts.is_preempted && entry->time_ns - paused->paused_at_ns < NS_PER_MS / 10;
}

static void begin_wait(struct wait_writer *writer, const struct entry *entry,
                       struct frame_stack frames) {
  struct wait_stack *stack = wait_stacks_hold(&writer->stacks, frames, false);
  struct wait *old = hash_map_get(&writer->waits, entry->tid);
  struct sample_totals *totals = writer->packets->totals;
  if (goes_on(old, entry, stack)) {
    old->paused_at_ns = 0;
    return wait_stacks_release(&writer->stacks, stack);
  }
  finish_paused(writer, entry->tid);
  old = hash_map_remove(&writer->waits, entry->tid);
  totals->skipped += old != NULL;
  if (old) free_wait(writer, old);
  struct wait *wait = stack ? malloc(sizeof *wait) : NULL;
  if (!wait || !hash_map_put(&writer->waits, entry->tid, wait)) {
    free(wait);
    wait_stacks_release(&writer->stacks, stack);
    totals->read++;
    totals->skipped++;
    return;
  }
  *wait = (struct wait){{sample_head_of(entry), stack},
                        .beginning = *(const struct wait_beginning *)entry->words};
  wait->held.head.cpu_mode = CPU_MODE_KERNEL;
  wait->beginning.facts.descriptor = find_descriptor(writer, wait);
}

static void end_wait(struct wait_writer *writer, const struct entry *entry) {
  struct wait *wait = hash_map_get(&writer->waits, entry->tid);
  if (!wait || wait->paused_at_ns) return;
  if (entry->kind == ENTRY_RESUMED) {
    wait->ending = *(const struct wait_ending *)entry->words;
    wait->paused_at_ns = entry->time_ns;
    wait->held.head.cpu = entry->cpu;
    const struct wait_rule *rule = wait->held.stack->signs.rule;
    if (wait->ending.waker != WAKER_TIMER || wait->ending.choice != WAIT_ALONE || !rule ||
        rule->reason != REASON_INTERPRETER_LOCK)
      finish_paused(writer, entry->tid);
    return;
  }
  writer->packets->totals->out_of_scope++;
  free_held(writer, hash_map_remove(&writer->wakers, entry->tid));
  free_wait(writer, hash_map_remove(&writer->waits, entry->tid));
}

static void hold_waker(struct wait_writer *writer, const struct entry *entry,
                       struct frame_stack frames) {
  free_held(writer, hash_map_remove(&writer->wakers, entry->words[0]));
  struct held_stack *waker = malloc(sizeof *waker);
  if (!waker || !hash_map_put(&writer->wakers, entry->words[0], waker)) return free(waker);
  *waker =
      (struct held_stack){sample_head_of(entry), wait_stacks_hold(&writer->stacks, frames, false)};
}

static void write_running(struct wait_writer *writer, const struct entry *entry,
                          struct frame_stack stack) {
  struct sample_head head = sample_head_of(entry);
  if (entry->has_job && !stack.depth) head.skip_reason = PB__SKIP_REASON__UNWIND_STAGE;
  uint64_t weight_ns = head.skip_reason ? 0 : writer->wall_period_ns;
  const struct wait *wait = hash_map_get(&writer->waits, entry->tid);
  if (wait && entry->time_ns > wait->paused_at_ns + NS_PER_MS / 10)
    finish_paused(writer, entry->tid);
  write_times(writer, head, stack, (uint64_t[TIME_COUNT]){weight_ns, [TIME_RUNNING] = weight_ns},
              &(struct own_fields){.awake_ns = entry->words[0]});
}

void wait_writer_take(struct wait_writer *writer, const struct entry *entry,
                      struct frame_stack stack) {
  writer->stacks.table = writer->packets->output->table;
  if (entry->kind == ENTRY_SAMPLE) {
    write_running(writer, entry, stack);
  } else if (entry->kind == ENTRY_BLOCKED) {
    begin_wait(writer, entry, stack);
  } else if (entry->kind == ENTRY_WAKES) {
    hold_waker(writer, entry, stack);
  } else if (entry->kind == ENTRY_PREEMPTED) {
    struct wait *wait = hash_map_get(&writer->waits, entry->tid);
    if (wait) wait->beginning.facts.is_preempted = true;
  } else {
    end_wait(writer, entry);
  }
}

void wait_writer_take_tasks(struct wait_writer *writer, const struct entry *entry,
                            struct frame_stack stack, struct task_result tasks, uint64_t time_ns) {
  writer->stacks.table = writer->packets->output->table;
  struct wait_stack *held = wait_stacks_hold(&writer->stacks, stack, true);
  if (held && !(held->signs.rule && held->signs.rule->is_own_task)) {
    struct wait_facts facts = {.is_preempted = tasks.is_runnable};
    // A look at tasks is ahead of the samples in the rings, so it has a CPU of its own.
    struct sample_head head = sample_head_of(entry);
    head.cpu = writer->cpu_count = writer->cpu_count ?: (uint32_t)get_nprocs_conf();
    writer->packets->totals->read++;
    write_times(writer, head, stack,
                (uint64_t[TIME_COUNT]){[TIME_OF_TASKS] = tasks.count * time_ns},
                &(struct own_fields){wait_verdict(facts, &held->signs, &(struct wait_ending){0}),
                                     .task_count = tasks.count});
  }
  wait_stacks_release(&writer->stacks, held);
}

static void write_so_far(struct wait_writer *writer, const struct wait *wait, uint64_t time_ns) {
  write_wait(writer, wait, wait->held.head.cpu, wait->paused_at_ns ?: time_ns,
             wait->paused_at_ns ? wait->ending : (struct wait_ending){.waker = WAKER_NOBODY});
}

void wait_writer_end_all(struct wait_writer *writer, uint64_t time_ns) {
  struct wait *wait;
  struct held_stack *waker;
  HASH_MAP_EACH (wait, &writer->waits) {
    if (time_ns) write_so_far(writer, wait, time_ns);
    if (!time_ns) writer->packets->totals->skipped++;
    free_wait(writer, wait);
  }
  HASH_MAP_EACH (waker, &writer->wakers) free_held(writer, waker);
  hash_map_deinit(&writer->waits);
  hash_map_deinit(&writer->wakers);
}

void wait_writer_end_part(struct wait_writer *writer, uint64_t time_ns) {
  struct wait *wait;
  HASH_MAP_EACH (wait, &writer->waits) {
    if (wait->held.head.time_ns >= time_ns || wait->paused_at_ns) continue;
    struct held_stack *waker = hash_map_remove(&writer->wakers, wait->held.head.tid);
    write_so_far(writer, wait, time_ns);
    if (waker && !hash_map_put(&writer->wakers, wait->held.head.tid, waker))
      free_held(writer, waker);
    writer->packets->totals->read++;
    wait->held.head.time_ns = time_ns;
    wait->beginning.awake_ns = 0;
  }
}

void wait_writer_deinit(struct wait_writer *writer) {
  if (writer->packets) wait_writer_end_all(writer, 0);
  wait_stacks_deinit(&writer->stacks);
}
