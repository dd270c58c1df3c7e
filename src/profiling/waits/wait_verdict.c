#include "src/profiling/waits/wait_verdict.h"

// A thread that waits for another's word is idle only at the top of its own work.
static enum wait_reason idle_if_shallow(const struct wait_signs *signs) {
  return signs->is_shallow ? REASON_IDLE : REASON_OTHER;
}

// A runtime also has a thread wait on a condition for its own ends, such as a collection.
static enum wait_reason of_futex(enum wait_call call, const struct wait_signs *signs) {
  const struct wait_rule *rule = signs->rule;
  bool is_runtimes_own = signs->has_language && (!rule || !rule->place);
  if (rule && rule->reason == REASON_LOCK) return REASON_LOCK;
  if (call == WAIT_IN_MUTEX && signs->is_in_c_library) return REASON_LOCK;
  if (is_runtimes_own) return REASON_OTHER;
  if (rule) return rule->reason == REASON_IDLE ? idle_if_shallow(signs) : rule->reason;
  return signs->has_only_system_code ? REASON_IDLE : REASON_OTHER;
}

static enum wait_reason of_poll(const struct wait_signs *signs, const struct wait_ending *ending) {
  if (signs->has_only_system_code || signs->is_in_event_loop) return REASON_IDLE;
  if (signs->rule && signs->rule->reason == REASON_NETWORK) return REASON_NETWORK;
  if (ending->came_by_network) return REASON_NETWORK;
  return ending->waker == WAKER_TIMER && !signs->has_language ? idle_if_shallow(signs)
                                                              : REASON_OTHER;
}

// The kernel's waits for a disk ignore signals. So do those for its own locks, which a thread ends.
static bool may_be_on_disk(enum wait_call call, struct wait_facts facts,
                           const struct wait_ending *ending) {
  if (facts.is_interruptible) return false;
  return call == WAIT_IN_FILE_CALL || (call == WAIT_IN_FAULT && ending->waker != WAKER_THREAD) ||
         (call == WAIT_IN_TRANSFER && facts.descriptor == WAIT_ON_FILE);
}

enum wait_reason wait_verdict(struct wait_facts facts, const struct wait_signs *signs,
                              const struct wait_ending *ending) {
  enum wait_call call = facts.call ?: signs->call;
  if (facts.is_preempted) return REASON_RUN_QUEUE;
  if (may_be_on_disk(call, facts, ending)) return REASON_DISK;
  if (call == WAIT_IN_FAULT || call == WAIT_IN_FILE_CALL) return REASON_OTHER;
  bool is_on_socket = facts.descriptor == WAIT_ON_SOCKET;
  if (signs->rule && !signs->rule->is_weak) return signs->rule->reason;
  switch (call) {
    case WAIT_IN_UNKNOWN:
      if (signs->is_kernel_thread && facts.is_interruptible) return REASON_IDLE;
      return signs->rule ? of_futex(call, signs) : REASON_OTHER;
    case WAIT_IN_FUTEX:
    case WAIT_IN_MUTEX:
      return of_futex(call, signs);
    case WAIT_IN_JOIN:
      return idle_if_shallow(signs);
    case WAIT_IN_LOCK:
      return REASON_LOCK;
    case WAIT_IN_SLEEP:
      return REASON_SLEEP;
    case WAIT_IN_POLL_OF_ONE:
      return is_on_socket ? REASON_NETWORK : of_poll(signs, ending);
    case WAIT_IN_POLL:
      return of_poll(signs, ending);
    case WAIT_IN_TRANSFER:
      return is_on_socket ? REASON_NETWORK : REASON_OTHER;
    case WAIT_IN_SOCKET_CALL:
      return REASON_NETWORK;
    case WAIT_IN_ACCEPT:
      return REASON_IDLE;
    default:
      return REASON_OTHER;
  }
}
