// The one place that decides what this user may record with perf events, and explains a refusal.
#pragma once

#include "src/profiling/capture/capture.h"

enum perf_access {
  ACCESS_NONE,
  ACCESS_OWN_USER_TIME,  // Events on our own user's tasks, outside the kernel.
  ACCESS_OWN_TASKS,      // Inside the kernel too.
  ACCESS_ALL_TASKS,      // Events on whole CPUs.
};

// These two find out by trying. With ACCESS_NONE, errno says why.
enum perf_access access_find(void);
bool access_can_sample(Pb__Counter counter, enum perf_access access);

// The access with which to record: whole CPUs if we may, and otherwise events that the targets'
// tasks inherit, if the targets allow that. With ACCESS_NONE it sets the error.
enum perf_access access_choose(bool can_follow_tasks, bool prefers_tasks, struct error *error);

// For ACCESS_OWN_USER_TIME: counts a resolved event outside the kernel only, unless it has
// modifiers or happens only there.
void access_leave_out_kernel(struct event_spec *spec);

// These two set the cause and the remedy of a refusal with this errno, and return false.
bool access_explain(int failure, enum perf_access needed, struct error *error);
bool access_explain_open(int failure, const struct capture_config *config,
                         const struct event_spec *spec, struct error *error);
