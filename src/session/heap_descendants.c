#include "src/session/heap_descendants.h"

#include <poll.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/profiling/process/proc.h"

enum {
  MAX_ENVIRONMENT_BYTES = 2 * 1024 * 1024,  // The kernel's usual limit.
  AGE_SLACK_MS = 1000,                      // For /proc's coarse times, and for the search itself.
};

struct search {
  struct proc proc;
  const char *socket_name;
  uint64_t max_age_ns;
  bool is_found;
};

static void look_at_environment(void *context, pid_t pid) {
  struct search *search = context;
  struct proc_stat stat;
  AUTO_BUFFER struct buffer environment = {0};
  if (search->is_found || !proc_read_stat(&search->proc, pid, pid, &stat) ||
      stat.age_ns > search->max_age_ns ||
      proc_file_read(&search->proc, &environment, MAX_ENVIRONMENT_BYTES, pid, "environ"))
    return;
  search->is_found =
      memmem(environment.data, environment.size, search->socket_name, strlen(search->socket_name));
}

// Neither sign is enough alone. A process that was forked a moment ago has not introduced itself
// yet, and a server may have written its title over its environment.
bool heap_descendants_are_running(const struct heap_registry *registry, const char *socket_name,
                                  uint64_t command_age_ms) {
  const struct heap_process *process;
  HASH_MAP_EACH (process, &registry->by_pid) {
    if (!poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0)) return true;
  }
  struct search search = {.socket_name = socket_name,
                          .max_age_ns = (command_age_ms + AGE_SLACK_MS) * NS_PER_MS};
  proc_list(&search.proc, 0, look_at_environment, &search);
  return search.is_found;
}
