#include "src/profiling/memory/client/client.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/base/hash_map.h"
#include "src/profiling/memory/client/connection.h"
#include "src/profiling/memory/client/sandbox.h"

struct client client;
__thread struct client_thread client_own_thread __attribute__((tls_model("initial-exec")));

// What a child keeps from its parent.
static struct {
  enum { NOT_LINKED, LINKED, CONFIGURED } stage;
  const struct r_debug *loader;
  struct heap_control unreachable;  // For a process that could not make a control page.
} process;

// glibc's pthread_atfork, whose stub would keep musl's loader from loading us.
extern int register_at_fork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                            void *library) __asm__("__register_atfork") __attribute__((weak));
// Each sanitizer that has an allocator defines this.
extern void sanitizer_function(void) __asm__("__sanitizer_get_allocated_size")
    __attribute__((weak));

// exec.c keeps us out of such programs where it can, but Go and static programs go round it.
enum heap_obstacle client_find_obstacle(void) {
  if (!register_at_fork) return HEAP_OTHER_LIBC;
  return sanitizer_function ? HEAP_HAS_SANITIZER : HEAP_NO_OBSTACLE;
}

static void configure(void) {
  process.stage = CONFIGURED;
  stack_copy_find_layout((uintptr_t)pthread_self());
  // Calls that went round the wrappers would be missed, and the blocks that they free seem leaked.
  bool is_wrapped = operator_new_wrap() && malloc_wrap_next();
  runtime_frames_find();
  if (!madvise(&client, sizeof client, MADV_WIPEONFORK))
    connection_configure(malloc_find_first(),
                         is_wrapped ? HEAP_NO_OBSTACLE : HEAP_ALLOCATOR_PROTECTED);
  // A child would start at its first allocation anyway, but by then it may be in a sandbox.
  register_at_fork(NULL, NULL, client_start, NULL);
}

void client_start_attached(struct heap_control *control) {
  process.stage = CONFIGURED;
  client.loader = at(attachment.loader);
  client.control = control;
}

// The process has one thread here: making another allocates.
void client_start(void) {
  KEEP_ERRNO;
  if (process.stage == NOT_LINKED) {
    malloc_find_next();
    process.stage = LINKED;
  }
  // A sanitizer allocates while it starts, when most of libc would crash.
  if (client_find_obstacle()) {
    static const struct r_debug resting_loader;
    client.loader = &resting_loader;
    client.control = &process.unreachable;
  }
  // The child of a process that tperf has attached to is idle until tperf attaches to it too.
  if (!client.control && attachment.loader) return client_start_attached(&process.unreachable);
  // The loader may allocate before libc has its environment.
  if (!client.control && (environ || process.stage == CONFIGURED)) {
    process.loader = process.loader ?: loaded_file_find_next("_r_debug");
    client.loader = process.loader;
    // Its holder is usually copying a stack, which takes less time than going to sleep.
    client.lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    client.control = &process.unreachable;
    sandbox_count_known_filters();
    if (!sandbox_forbids(FOR_STARTING)) {
      if (process.stage == LINKED) configure();
      client.control = connection_open() ?: &process.unreachable;
    }
    client_thread()->generation = 0;
  }
}

__attribute__((constructor)) static void start_with_program(void) {
  client_start();
  if (!client_find_obstacle()) return;
  KEEP_ERRNO;
  sandbox_count_known_filters();
  if (sandbox_forbids(FOR_STARTING)) return;
  connection_configure(HEAP_MALLOC_IS_OURS, HEAP_NO_OBSTACLE);
  connection_report_obstacle(client_find_obstacle(), "");
}

void client_start_sampler(uint32_t generation) {
  client_thread()->generation = generation;
  sampler_init(&client_thread()->sampler, client.control->interval_bytes,
               hash_mix(clock_ns(CLOCK_MONOTONIC)) ^ (uintptr_t)client_thread());
}

void client_unlock(void) {
  pthread_mutex_unlock(&client.lock);
  client_thread()->is_inside = false;
}

bool client_lock(uint32_t generation) {
  if (client_thread()->is_inside || !generation) return false;
  client_thread()->is_inside = true;
  pthread_mutex_lock(&client.lock);
  if (client.control->generation != generation) {
    client_unlock();
    return false;
  }
  if (client.writer.generation != generation) {
    sampled_blocks_clear(&client.blocks);
    memset(client.kinds, 0, sizeof client.kinds);
    client.pid = getpid();
    ring_writer_start(&client.writer, client.control, generation);
    client.are_mappings_sent = false;
    client.region_count = 0;
  }
  if (!heap_control_has_daemon(client.control)) ring_writer_fail(&client.writer, ENDED_BY_TIMEOUT);
  return true;
}

void client_give_up(enum heap_ending failure) {
  KEEP_ERRNO;
  if (!client.control) return;
  bool is_profiled = client_lock(client_generation());
  if (is_profiled) ring_writer_fail(&client.writer, failure);
  client.control = &process.unreachable;
  if (is_profiled) client_unlock();
}

static void send_if_executable(const char *line, size_t length, uint64_t time_ns) {
  const char *rights = memchr(line, ' ', length);
  if (rights && rights + 3 < line + length && rights[3] == 'x' && length < HEAP_MAX_LINE_BYTES &&
      heap_record_room(length) <= client.writer.ring_bytes / 2)
    ring_writer_put(&client.writer, HEAP_MAPPING, time_ns, line, length);
}

// Mappings go through the ring, in order with the allocations, so that those unwind even after a
// library is unloaded or the process has ended.
static void send_mappings(void) {
  client.are_mappings_sent = true;
  client.control->wants_mappings = false;
  uint64_t time_ns = clock_ns(CLOCK_REALTIME);
  // Once the main thread has exited, /proc/self shows none.
  long fd = sandbox_forbids(FOR_MAPPINGS)
                ? -1
                : syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
  ring_writer_put(&client.writer, fd < 0 ? HEAP_MAPPINGS_UNKNOWN : HEAP_MAPPINGS_START, time_ns,
                  NULL, 0);
  char *text = client.maps_text;
  size_t size = 0;
  for (long got;
       fd >= 0 && (got = syscall(SYS_read, fd, text + size, sizeof client.maps_text - size)) > 0;) {
    size += got;
    char *line = text;
    for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1)
      send_if_executable(line, end - line, time_ns);
    size = (text + size - line) % sizeof client.maps_text;  // A line that fills it is dropped.
    memmove(text, line, size);
  }
  if (fd >= 0) syscall(SYS_close, fd);
  ring_writer_wake_reader(&client.writer);
}

// A block's ticket is its allocation's sequence number, and below that its kind for thinning.
static void add_block(const void *block, uint64_t ticket) {
  if (!sampled_blocks_add(&client.blocks, (struct sampled_block){(uintptr_t)block, ticket}))
    ring_writer_fail(&client.writer, ENDED_BY_CLIENT_MEMORY);
}

static void send_free(enum heap_record_kind kind, uint64_t ticket) {
  thinning_note_free(&client.kinds[ticket % THINNING_KINDS], client.control->most_thinning);
  ring_writer_put(&client.writer, kind, ticket / THINNING_KINDS, NULL, 0);
}

static uint64_t remove_block(const void *block, bool is_freed) {
  uint64_t ticket = sampled_blocks_remove(&client.blocks, (uintptr_t)block);
  bool is_temporary = client_thread()->last_block == (uintptr_t)block;
  if (ticket && is_freed) send_free(is_temporary ? HEAP_TEMPORARY_FREE : HEAP_FREE, ticket);
  return ticket;
}

uint64_t client_send_stack(size_t size, uint32_t thinning) {
  if (!client.are_mappings_sent || client.control->wants_mappings) send_mappings();
  uint64_t runtimes_end = runtime_frames_send(&client.writer);
  uint64_t registers[HEAP_REGISTER_COUNT] = {0};
  uintptr_t sp = stack_copy_registers(registers);
  size_t limit_bytes = MIN(client.writer.ring_bytes / 4, HEAP_MAX_STACK_BYTES);
  struct stack_range range = stack_copy_plan(sp, MIN(limit_bytes, runtimes_end - sp));
  uint8_t *body = ring_writer_reserve(&client.writer, sizeof registers + range.size);
  if (!body) return 0;
  size_t copied = stack_copy_take(range, mempcpy(body, registers, sizeof registers));
  struct heap_record record = {HEAP_ALLOCATION, sizeof registers + copied,
                               .is_copy_full = copied == range.size && !range.reaches_top, thinning,
                               .value = size};
  return ring_writer_send(&client.writer, record);
}

void client_sample(uint32_t generation, const void *block, size_t size, const void *caller) {
  uint32_t kind = thinning_kind_of(caller, size);
  uint32_t level = client.writer.generation == generation ? client.kinds[kind].level : 0;
  if (!thinning_keeps(&client_thread()->sampler, size, level)) return;
  KEEP_ERRNO;
  if (!client_lock(generation)) return;
  // A block at this address was freed by a function that we do not see, such as sdallocx.
  if (client_may_be_sampled(block)) remove_block(block, true);
  uint64_t sequence = client_send_stack(size, level);
  if (sequence) add_block(block, sequence * THINNING_KINDS + kind);
  if (sequence) thinning_note_sample(&client.kinds[kind]);
  client_unlock();
}

uint64_t client_remove_block(uint32_t generation, const void *block, bool is_freed) {
  KEEP_ERRNO;
  if (!client_lock(generation)) return 0;
  uint64_t ticket = remove_block(block, is_freed);
  client_unlock();
  return ticket;
}

void client_finish_realloc(uint32_t generation, const void *block, uint64_t ticket, bool is_freed) {
  KEEP_ERRNO;
  if (!client_lock(generation)) return;
  if (is_freed) {
    send_free(HEAP_FREE, ticket);
  } else {
    add_block(block, ticket);
  }
  client_unlock();
}
