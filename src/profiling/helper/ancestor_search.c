#include "src/profiling/helper/ancestor_search.h"

#include "src/base/clock.h"
#include "src/base/file.h"

#define MAX_STATUS_BYTES MIB

struct relative {
  pid_t pid;
  struct proc_stat stat;
  struct time_bounds started;
  uint64_t start_tick;
};

static bool read_relative(pid_t pid, struct relative *relative) {
  AUTO_BUFFER struct buffer text = {0};
  if (!file_read(&text, 4 * KIB, "/proc/%d/stat", pid) ||
      !proc_parse_stat((const char *)text.data, &relative->stat)) {
    return false;
  }
  uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);  // /proc rounds a start down to one.
  uint64_t started_at_ns = clock_ns(CLOCK_REALTIME) - relative->stat.age_ns;
  relative->pid = pid;
  relative->started = (struct time_bounds){started_at_ns, started_at_ns + tick_ns};
  relative->start_tick = (clock_ns(CLOCK_BOOTTIME) - relative->stat.age_ns) / tick_ns;
  return true;
}

// Each exec puts the stack somewhere new, and a fork keeps it. So this fails for a parent that has
// run an exec since, and for another program that has adopted an orphan.
static bool is_copy_of(const struct relative *child, const struct relative *parent) {
  return child->stat.is_fork && child->stat.first_stack_pointer &&
         child->stat.first_stack_pointer == parent->stat.first_stack_pointer;
}

static bool describe(const struct relative *process, struct space_owner *owner) {
  AUTO_BUFFER struct buffer status = {0};
  uint64_t identity[] = {process->pid, process->start_tick};
  *owner = (struct space_owner){hash_bytes(identity, sizeof identity), process->started.earliest_ns,
                                .pid = process->pid};
  return file_read(&status, MAX_STATUS_BYTES, "/proc/%d/status", process->pid) &&
         proc_parse_owner((const char *)status.data, owner);
}

void ancestor_search(const struct space_owner *owner, struct file_reply *reply) {
  struct relative child, parent;
  // One that started later has only the same pid.
  if (!read_relative(owner->pid, &child) ||
      child.started.earliest_ns > owner->started_at_ns + 100 * NS_PER_MS) {
    return;
  }
  for (; reply->count < MAX_CODE_ANCESTORS; child = parent) {
    struct ancestor ancestor = {.forked_at = child.started};
    if (!read_relative(child.stat.parent, &parent) || !is_copy_of(&child, &parent) ||
        !describe(&parent, &ancestor.owner)) {
      return;
    }
    memcpy(reply->code + reply->count++ * sizeof ancestor, &ancestor, sizeof ancestor);
  }
}
