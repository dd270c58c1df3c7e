// Which processes a config wants. The lists point into the config.
#pragma once

#include <sys/types.h>

#include "src/base/buffer.h"
#include "src/base/hash_map.h"

struct pid_list {
  const int32_t *items;
  size_t count;
};

struct pattern_list {
  char *const *items;
  size_t count;
};

struct scope {
  struct pid_list target_pids;
  struct pid_list parents;       // Targets whose descendants are wanted too, except the profiler.
  struct pid_list partial_pids;  // Targets of which only `target_tids` are wanted.
  struct pid_list target_tids;
  struct pid_list excluded_pids;
  struct pattern_list target_cmdlines;
  struct pattern_list excluded_cmdlines;
  struct pid_list ancestors;  // Targets, with all their descendants.
  const char *cgroup;         // A glob, or null.
  uint32_t shard_count;       // Zero for no sharding.
  uint32_t chosen_shard;
  uint32_t additional_cmdline_count;
  struct hash_map additional_cmdlines;  // The hashes of those admitted so far.
};

struct scope_facts {
  pid_t pid;
  const struct buffer *cmdline;  // Empty for a kernel thread, or if unknown.
  bool is_target;                // By descent, by cgroup, or by an earlier command line.
};

enum scope_verdict {
  SCOPE_OUT,
  SCOPE_IN,
  SCOPE_MAYBE,  // In scope only if additional_cmdline_count has room at its first sample.
};

bool pid_list_has(struct pid_list list, pid_t pid);

// For a process that is in scope.
static inline bool scope_wants_thread(const struct scope *scope, pid_t pid, pid_t tid) {
  return !scope->partial_pids.count || !pid_list_has(scope->partial_pids, pid) ||
         pid_list_has(scope->target_tids, tid);
}

// An absolute pattern is compared with the whole first argument, any other with its last part.
bool scope_glob_matches(const char *pattern, const char *program);

bool scope_has_targets(const struct scope *scope);
bool scope_needs_cmdline(const struct scope *scope);
// Whether nothing but `target_pids` can be in scope.
bool scope_is_by_pid_only(const struct scope *scope);

bool scope_names(const struct scope *scope, const struct buffer *cmdline);
enum scope_verdict scope_judge(const struct scope *scope, const struct scope_facts *facts);

// Admits the first few distinct command lines that it is asked about.
bool scope_admit_additional(struct scope *scope, const struct buffer *cmdline);
void scope_deinit(struct scope *scope);
