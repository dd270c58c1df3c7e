#include "src/profiling/helper/ancestor_search.h"

#include <glob.h>

#include "src/base/clock.h"
#include "src/base/file.h"

enum { MAX_GENERATIONS = 256 };

// /proc rounds a start down to a tick.
static struct time_bounds start_of(const struct proc_stat *stat) {
  uint64_t started_at_ns = stat->start_ns + clock_real_time_offset_ns(CLOCK_BOOTTIME);
  return (struct time_bounds){started_at_ns, started_at_ns + NS_PER_S / sysconf(_SC_CLK_TCK)};
}

// Each exec puts the stack somewhere new, and a fork keeps it. So this fails for a parent that has
// run an exec since, and for another program that has adopted an orphan.
static bool is_copy_of(const struct proc_stat *child, const struct proc_stat *parent) {
  return child->is_fork && child->first_stack_pointer &&
         child->first_stack_pointer == parent->first_stack_pointer;
}

// /proc shows neither who forked a process nor who adopts orphans. But an orphan's parent has left
// a trace among the older descendants of the adopter: it is a zombie, or one of them has reaped it.
static bool may_be_orphan(pid_t pid, const struct proc_stat *child) {
  glob_t folders;
  if (glob("/proc/[1-9]*", GLOB_NOSORT, NULL, &folders)) return true;
  bool has_trace = false;
  for (size_t i = 0; i < folders.gl_pathc && !has_trace; i++) {
    pid_t other = (pid_t)strtol(folders.gl_pathv[i] + strlen("/proc/"), NULL, 10);
    struct proc_stat stat;
    if (other == pid || !proc_unguarded_stat(other, &stat) || stat.start_ns > child->start_ns ||
        !(stat.is_zombie || stat.may_have_reaped))
      continue;
    for (int depth = 0; depth < MAX_GENERATIONS && other != child->parent && other != pid &&
                        proc_unguarded_stat(other, &stat);
         depth++)
      other = stat.parent;
    has_trace = other == child->parent;
  }
  globfree(&folders);
  return has_trace;
}

static bool describe(pid_t pid, const struct proc_stat *stat, struct space_owner *owner) {
  AUTO_BUFFER struct buffer status = {0};
  uint64_t identity[] = {pid, stat->start_ns};
  *owner = (struct space_owner){hash_bytes(identity, sizeof identity), start_of(stat).earliest_ns,
                                .pid = pid};
  return file_read(&status, MIB, "/proc/%d/status", pid) &&
         proc_parse_owner((const char *)status.data, owner);
}

void ancestor_search(const struct space_owner *owner, struct file_reply *reply) {
  struct proc_stat child, parent;
  // A process that started later has only the same pid.
  if (!proc_unguarded_stat(owner->pid, &child) ||
      start_of(&child).earliest_ns > owner->started_at_ns + 100 * NS_PER_MS)
    return;
  for (pid_t pid = owner->pid; reply->count < MAX_CODE_ANCESTORS;
       pid = child.parent, child = parent) {
    struct ancestor ancestor = {.forked_at = start_of(&child)};
    if (!proc_unguarded_stat(child.parent, &parent) || !is_copy_of(&child, &parent) ||
        may_be_orphan(pid, &child) || !describe(child.parent, &parent, &ancestor.owner))
      return;
    memcpy(reply->code + reply->count++ * sizeof ancestor, &ancestor, sizeof ancestor);
  }
}
