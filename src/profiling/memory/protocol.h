// What the preload library and its daemon share. The library makes a memory file, hands it over
// through the daemon's socket, and keeps no descriptor. The file starts with a control page. While
// a session wants the process, the daemon extends it by a ring, which the library fills.
//
// A library outlives the daemon that was installed with it, so a change here needs a new version,
// unless each side can tell whether the other has it.
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "src/profiling/runtimes/python/chain.h"
#include "src/profiling/runtimes/python/layout.h"

#define HEAP_SOCKET_VARIABLE "TPERF_HEAP_SOCKET"
#define HEAP_WAIT_VARIABLE "TPERF_HEAP_WAIT_MS"
#define HEAP_DEFAULT_SOCKET "/run/tperf-heap/socket"
#define HEAP_LIBRARY_NAME "libtperf_heap.so"
#define HEAP_PLATFORM_FOLDER "$PLATFORM/"  // May come before that name in LD_PRELOAD.
#define HEAP_FILE_NAME "tperf-heap"

enum {
  HEAP_PROTOCOL_VERSION = 1,
  HEAP_RING_OFFSET = 64 * 1024,  // A whole page on any machine.
  HEAP_MAX_STACK_BYTES = 256 * 1024,
  HEAP_MAX_LINE_BYTES = 4096 + 256,
  HEAP_MAX_NAME_BYTES = 200,
  HEAP_REGISTER_COUNT = 17,
};

// Why a library has given up on a generation.
enum heap_failure { HEAP_OVERRAN = 1, HEAP_TIMED_OUT, HEAP_OUT_OF_MEMORY, HEAP_SANDBOXED };

// Who defines a malloc that the loader prefers to the library's. It may or may not call the next.
enum heap_first_malloc { HEAP_MALLOC_IS_OURS, HEAP_MALLOC_IN_PROGRAM, HEAP_MALLOC_IN_LIBRARY };

// The byte that a process sends to the daemon's socket. Only the first comes with a file. If it
// speaks of a program that it is about to start, the start of that one's name follows.
enum heap_greeting {
  HEAP_HERE_IS_FILE,
  HEAP_OVER_SIZE_LIMIT,
  HEAP_NO_DESCRIPTOR,
  HEAP_NO_FILE,
  HEAP_HAS_SANITIZER,
  HEAP_OTHER_MACHINE,
  HEAP_OTHER_LIBC,
  HEAP_LIBRARY_OUT_OF_REACH,
  HEAP_SANDBOX_FOR_PROGRAM,
  HEAP_SANDBOX_FOR_CHILDREN,
};

// Its three parts are on cache lines of their own, since the first is read at every allocation.
struct heap_control {
  // The daemon's. A generation is one session's profile of the process, and zero is none. The
  // settings below are written before it.
  _Atomic uint32_t generation;
  uint32_t last_generation;
  uint64_t interval_bytes;
  uint32_t ring_bytes;
  uint32_t blocks;
  uint32_t timeout_us;    // Zero to wait for as long as the daemon shows a pulse.
  uint32_t wants_python;  // A daemon that is older than this field leaves it zero.
  uint8_t unused[32];

  // The daemon's.
  _Atomic uint64_t tail;
  _Atomic uint32_t pulse;  // A futex, which rises whenever the daemon has read the ring.
  _Atomic uint32_t wants_mappings;
  uint8_t also_unused[48];

  // The library's.
  _Atomic uint64_t head;
  _Atomic uint32_t head_generation;  // The head means nothing in any other.
  _Atomic uint32_t failed_generation;
  _Atomic uint32_t failure;
  _Atomic uint32_t doorbell;  // A futex.
  _Atomic uint32_t is_waiting;
  uint32_t version;
  char socket_name[sizeof(((struct sockaddr_un *)0)->sun_path)];
  uint32_t first_malloc;  // A library that is older than this field leaves it zero.

  // The daemon's, for a Python that the library did not find by itself. It is written once.
  struct python_build python;
  _Atomic uint32_t has_python;

  // The library's. Whether a policy has kept it from changing the allocator's symbols.
  uint32_t misses_calls;
};

enum heap_record_kind {
  HEAP_PADDING = 1,  // Up to the end of the ring, since no record wraps.
  // The value is its size. Registers follow in the order of a perf sample's, and then the stack.
  HEAP_ALLOCATION,
  HEAP_FREE,  // The value is the sequence number of its allocation, so frees may come in any order.
  // These replace all mappings. The value of each is the real time at which they were read.
  HEAP_MAPPINGS_START,
  HEAP_MAPPING,           // A line of /proc/self/maps follows.
  HEAP_MAPPINGS_UNKNOWN,  // The library cannot read them.
  HEAP_PYTHON_CHAIN,      // It follows, and is that of the next allocation.
  HEAP_TEMPORARY_FREE,    // As HEAP_FREE, by a thread that has allocated nothing since.
};

// A record's room in the ring is a multiple of this header's size.
struct heap_record {
  uint32_t kind;
  uint32_t body_bytes;
  uint32_t generation;
  uint32_t is_copy_full;  // Whether the stack goes on beyond the copy.
  uint64_t sequence;      // From 1 in each generation.
  uint64_t value;
};

static inline uint64_t heap_record_room(uint64_t body_bytes) {
  const uint64_t unit = sizeof(struct heap_record);
  return (body_bytes + 2 * unit - 1) / unit * unit;
}

// Takes a path or @abstract. Returns the address's size, or zero if the name is too long.
static inline socklen_t heap_socket_address(const char *name, struct sockaddr_un *address) {
  size_t length = strlen(name);
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  if (length >= sizeof address->sun_path) return 0;
  memcpy(address->sun_path, name, length);
  if (*name == '@') address->sun_path[0] = '\0';
  return offsetof(struct sockaddr_un, sun_path) + length;
}

// Even for a memory file, passing `ulimit -f` raises SIGXFSZ, which ends a process.
static inline bool heap_file_may_grow_to(uint64_t bytes) {
  struct rlimit limit;
  return !getrlimit(RLIMIT_FSIZE, &limit) && bytes <= limit.rlim_cur;
}

// The time is under a second.
static inline void heap_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint32_t time_us) {
  syscall(SYS_futex, word, FUTEX_WAIT, seen, &(struct timespec){0, time_us * 1000L}, NULL, 0);
}

static inline void heap_futex_wake(_Atomic uint32_t *word) {
  syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}
