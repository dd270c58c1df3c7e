// Says when a stop must wait, because merely being traced for that moment could harm the program.
//
// - A thread can have only one tracer. LeakSanitizer and some crash handlers start their own.
//   LeakSanitizer reports false leaks if another thread starts its check while we hold one. So in
//   its process a stop has companions: the main thread, and every thread that runs. A tracer
//   that has started between our last look and the stop is held too, until all are free again.
// - A signal for a process goes to another thread while we hold the one that it is meant for, even
//   if the program ignores it, and that thread's wait may then end with EINTR. The signal that we
//   can see coming is SIGCHLD.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// Whether a process may be the tracer that its parent has started for itself.
bool hazards_may_be_own_tracer(pid_t pid);

// For a child that we have just found.
void hazards_note_child(struct tracer *tracer, struct traced_process *parent, pid_t child);

// For a thread that we have not watched so far.
void hazards_note_children(struct tracer *tracer, struct traced_thread *thread);

// Whether the thread has had small children lately, beside a thread that their SIGCHLD could harm.
// Such a thread is held for so small a part of the time that hardly any child can end in it.
bool hazards_is_exposed(const struct traced_thread *thread);

// Whether such a thread has to do without stops for now.
bool hazards_is_resting(const struct traced_thread *thread);

// Also marks the companions that the stop needs.
bool hazards_allow_stop(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting);
