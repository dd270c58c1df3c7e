// What the preload library and its daemon share. The library makes a memory file, hands it over
// through the daemon's socket, and keeps no descriptor. The file starts with a control page. While
// a session wants the process, the daemon extends it by a ring, which the library fills.
//
// A running program keeps its library through an upgrade, so any change here, or to a runtime's id
// or bytes, needs a new HEAP_PROTOCOL_VERSION. The daemon profiles only libraries of its own
// version.
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "src/profiling/runtimes/list.h"

#define HEAP_SOCKET_VARIABLE "TPERF_HEAP_SOCKET"
#define HEAP_WAIT_VARIABLE "TPERF_HEAP_WAIT_MS"
#define HEAP_FILTERS_VARIABLE "TPERF_HEAP_SAFE_FILTERS"  // See client/sandbox.h.
#define HEAP_DEFAULT_SOCKET "/run/tperf-heap/socket"
#define HEAP_LIBRARY_NAME "libtperf_heap.so"
// May come before that name in LD_PRELOAD. The loader expands only $PLATFORM, and a shell that
// evaluates the path drops all of it.
#define HEAP_PLATFORM_FOLDER "${tperf_unset+$PLATFORM}/"
// The bit that the mode of a carried library has while new programs may be given its path.
#define HEAP_LIBRARY_IS_OFFERED S_IWUSR
#define HEAP_FILE_NAME "tperf-heap"

enum {
  HEAP_PROTOCOL_VERSION = 5,
  HEAP_RING_OFFSET = 64 * 1024,  // A whole page on any machine.
  HEAP_MAX_STACK_BYTES = 256 * 1024,
  HEAP_MAX_LINE_BYTES = 4096 + 256,
  HEAP_MAX_NAME_BYTES = 200,
  HEAP_REGISTER_COUNT = 17,
  HEAP_MOST_THINNING = 6,
};

// Why a profile has ended. Those from ENDED_BY_OVERRUN on leave it short.
enum heap_ending {
  NOT_ENDED,
  ENDED_BY_STOP,
  ENDED_BY_EXIT,
  ENDED_BY_OVERRUN,  // The library reports this and the next three.
  ENDED_BY_TIMEOUT,
  ENDED_BY_CLIENT_MEMORY,
  ENDED_BY_SANDBOX,
  ENDED_BY_CORRUPTION,
  ENDED_BY_LIMIT,
  ENDED_BY_GUARDRAIL,
  ENDED_BY_DEADLINE,
  ENDED_BY_OTHER_SESSION,
  ENDING_COUNT,
};

// Where the malloc is that the loader finds first. Another file's may or may not call ours.
enum heap_first_malloc { HEAP_MALLOC_IS_OURS, HEAP_MALLOC_IN_PROGRAM, HEAP_MALLOC_IN_LIBRARY };

// Why a program cannot be profiled. A process sends one as a byte to the daemon's socket, and with
// HEAP_NO_OBSTACLE its memory file. If the obstacle is that of a program that the process is about
// to start, that program's name follows. New values go at the end.
enum heap_obstacle {
  HEAP_NO_OBSTACLE,
  HEAP_OVER_SIZE_LIMIT,
  HEAP_NO_DESCRIPTOR,
  HEAP_NO_FILE,
  HEAP_HAS_SANITIZER,
  HEAP_OTHER_MACHINE,
  HEAP_OTHER_LIBC,
  HEAP_LIBRARY_UNREADABLE,
  HEAP_SANDBOX_FOR_PROGRAM,
  HEAP_SANDBOX_FOR_CHILDREN,
  HEAP_NO_PROC,
  HEAP_LIBRARY_PRIVATE,
  HEAP_ALLOCATOR_PROTECTED,
  HEAP_OTHER_VERSION,
  HEAP_LIBRARY_OUT_OF_REACH,
  HEAP_STARTS_WITHOUT_LIBC,
};

// The three parts have cache lines of their own, since the first is read at every allocation.
struct heap_control {
  // The daemon writes these. A generation is one session's profile of the process, and zero is
  // none. The settings below are written before the generation.
  _Atomic uint32_t generation;
  uint32_t last_generation;
  uint64_t interval_bytes;
  uint32_t ring_bytes;
  uint32_t waits_for_room;  // Otherwise a full ring ends the profile.
  uint32_t timeout_us;      // Of that wait. Zero to wait for as long as the heartbeat rises.
  uint32_t wants_runtimes;
  uint32_t most_thinning;  // The highest level of client/thinning.h.

  // The daemon writes these.
  _Alignas(64) _Atomic uint64_t tail;
  _Atomic uint32_t heartbeat;  // A futex, which rises whenever the daemon has read the ring.
  _Atomic uint32_t wants_mappings;
  _Atomic uint32_t daemon_thread;  // A robust futex, which the kernel marks if the daemon dies.
  _Atomic uint32_t measured;       // A futex, which takes the value of `wants_measure` in answer.

  // The library writes these.
  _Alignas(64) _Atomic uint64_t head;
  _Atomic uint32_t head_generation;  // The head is valid only in this generation.
  _Atomic uint32_t failed_generation;
  _Atomic uint32_t failure;  // The heap_ending of that generation.
  _Atomic uint32_t wakeups;  // A futex, which rises when the daemon should read the ring.
  _Atomic uint32_t is_waiting;
  uint32_t version;
  char socket_name[sizeof(((struct sockaddr_un *)0)->sun_path)];
  uint32_t first_malloc;
  uint32_t obstacle;  // Here, and not in the introduction, a daemon that starts later finds it too.

  // The daemon writes these once, for a runtime that the library may not have found by itself.
  struct runtime_layout layout;
  _Atomic uint32_t has_layout;

  // The library raises these: before the process ends, and whenever it maps or unmaps memory.
  _Atomic uint32_t wants_measure;
  _Atomic uint32_t region_changes;
};

static inline bool heap_control_has_daemon(const struct heap_control *control) {
  return !(control->daemon_thread & FUTEX_OWNER_DIED);
}

_Static_assert(offsetof(struct heap_control, version) == 156,
               "every version looks here for the version, and for the socket's name after it");

enum heap_record_kind {
  HEAP_PADDING = 1,  // Up to the end of the ring, since no record wraps.
  // The value is its size. Registers follow in the order of a perf sample's, and then the stack.
  HEAP_ALLOCATION,
  HEAP_FREE,  // The value is the sequence number of its allocation, so frees may come in any order.
  // The next three kinds replace all mappings. Their value is the real time of the reading.
  HEAP_MAPPINGS_START,
  HEAP_MAPPING,           // A line of /proc/self/maps follows.
  HEAP_MAPPINGS_UNKNOWN,  // The library cannot read them.
  HEAP_RUNTIME_COPY,      // The value is a runtime's id. Its frames at the next allocation follow.
  HEAP_TEMPORARY_FREE,    // As HEAP_FREE, by a thread that has allocated nothing since.
  // A region is anonymous memory that the program has mapped itself. Each of these has a
  // heap_region as its body.
  HEAP_REGION_MAPPED,  // The next allocation has its stack, and no size.
  HEAP_REGION_UNMAPPED,
  HEAP_REGION_MOVED,     // The value is its new start.
  HEAP_REGION_MEASURED,  // The value is its resident bytes.
};

struct heap_region {
  uint64_t start, end;
};

// A record's room in the ring is a multiple of this header's size.
struct heap_record {
  uint32_t kind;
  uint32_t body_bytes;
  uint32_t generation;
  uint16_t is_copy_full;  // Whether the stack goes on beyond the copy.
  uint16_t thinning;      // The level at which an allocation was kept.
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

// Takes the value of one of our variables, or null. With new headers, strtol would tie the library
// to a new glibc.
static inline long heap_number_in(const char *text) {
  long number = 0;
  for (; text && *text >= '0' && *text <= '9' && number < INT32_MAX; text++)
    number = 10 * number + *text - '0';
  return number;
}

// Even for a memory file, passing `ulimit -f` raises SIGXFSZ, which ends a process.
static inline bool heap_file_may_grow_to(uint64_t bytes) {
  struct rlimit limit;
  return !getrlimit(RLIMIT_FSIZE, &limit) && bytes <= limit.rlim_cur;
}

// `time_us` must be under a second.
static inline void heap_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint32_t time_us) {
  syscall(SYS_futex, word, FUTEX_WAIT, seen, &(struct timespec){0, time_us * 1000L}, NULL, 0);
}

static inline void heap_futex_wake(_Atomic uint32_t *word) {
  syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}
