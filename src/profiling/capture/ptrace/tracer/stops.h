// Stops a thread for the moment of a sample, and lets it go again. Between samples it has no
// tracer, so its signals, forks and execs are as they would be without us.
//
// A thread that has to make a call again is followed to that call's end, and not stopped meanwhile.
// So no call can be starved, however often it starts its work anew.
#pragma once

#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/capture/ptrace/tracer/state.h"

// The thread's `stop.meeting` is NOT_MET if the stop was not for a sample.
typedef void stop_listener(struct tracer *tracer, struct traced_thread *thread,
                           const struct machine *machine, bool is_in_call);

// SIGCHLD must be blocked, but for waits. It then ends such a wait. `find_new` looks for tasks
// that have started.
void stops_init(stop_listener *listener, void (*find_new)(struct tracer *tracer));

static inline bool stops_are_joint(const struct traced_process *process) {
  return process->may_check_for_leaks && process->threads.count > 1;
}

// Asks a thread to stop, after its companions if it has any. False, with errno set, if we may not.
bool stops_request(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting);

// For a thread that is in a call which we follow or finish, and so needs no stop. Otherwise null.
const struct machine *stops_find_known_registers(const struct tracer *tracer,
                                                 const struct traced_thread *thread);

// Deals with the threads that have stopped, and with our children that have ended. False if we have
// neither children nor threads to wait for.
bool stops_serve(struct tracer *tracer);

// Whether a thread would be harmed if we exited now.
static inline bool stops_is_mending(const struct tracer *tracer) {
  return tracer->cut_calls.count || tracer->second_execs.count;
}

// Has the calls that we are finishing return with what they have.
void stops_end_cut_calls(struct tracer *tracer);
