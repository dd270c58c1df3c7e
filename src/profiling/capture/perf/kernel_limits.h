// What the kernel lets this process do with perf events, and how to explain its refusals.
#pragma once

#include "src/profiling/perf/event_config.h"

// perf_event_open(2), with the descriptor closed on exec.
int kernel_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group);

enum perf_access {
  ACCESS_NONE,
  ACCESS_OWN_USER_TIME,  // Events on our own user's tasks, outside the kernel.
  ACCESS_OWN_TASKS,      // Inside the kernel too.
  ACCESS_ALL_TASKS,
};

// Finds out by trying. With ACCESS_NONE, errno says why.
enum perf_access kernel_access(void);

// Finds out by trying, on our own task.
bool kernel_can_sample(Pb__Counter counter, enum perf_access access);

// How much ring memory we may lock, if no other instance has any.
uint64_t kernel_lockable_bytes(void);

// These set the cause and the remedy of a failure with this errno, and return false.
bool kernel_explain_access(int failure, enum perf_access needed, struct error *error);
bool kernel_explain_open(int failure, const struct event_config *config,
                         const struct event_spec *spec, enum perf_access needed,
                         struct error *error);
bool kernel_explain_map(int failure, size_t bytes, struct error *error);
