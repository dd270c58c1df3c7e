// The state of the preload library, and what its allocation functions do around a call to the next
// allocator. Any thread may use it. It starts no thread, takes no signal and holds no descriptor.
#pragma once

#include <errno.h>
#include <link.h>
#include <pthread.h>

#include "src/base/macros.h"
#include "src/profiling/memory/client/attached.h"
#include "src/profiling/memory/client/loaded_file.h"
#include "src/profiling/memory/client/ring_writer.h"
#include "src/profiling/memory/client/sampled_blocks.h"
#include "src/profiling/memory/client/sampler.h"
#include "src/profiling/memory/client/stack_copy.h"
#include "src/profiling/memory/client/thinning.h"

#define EXPORTED __attribute__((visibility("default")))
// The definition that one of ours hides, which its file keeps in `next`. A constructor finds them
// all, but another library's may call us before that.
#define NEXT(name)                                                                   \
  ({                                                                                 \
    if (!next.name) next.name = (__typeof__(next.name))loaded_file_find_next(#name); \
    next.name;                                                                       \
  })

static inline void restore_errno(const int *program_errno) { errno = *program_errno; }
// Gives errno its present value again at the end of the block.
#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int program_errno = errno

#pragma GCC visibility push(hidden)

#if defined(__x86_64__)
#define LARGEST_PAGE_BYTES 4096
#else
#define LARGEST_PAGE_BYTES 65536
#endif

// The struct has pages of its own, which the kernel zeroes in a child however that was forked.
struct client {
  _Alignas(LARGEST_PAGE_BYTES) struct heap_control *control;  // Null before the start.
  const struct r_debug *loader;
  _Atomic bool are_mappings_sent;
  struct sampled_blocks blocks;
  struct thinning kinds[THINNING_KINDS];
  pid_t pid;
  pthread_mutex_t lock;
  struct ring_writer writer;
  struct heap_region recent_regions[16];
  size_t region_count;
  char maps_text[2 * HEAP_MAX_LINE_BYTES];  // A coroutine's stack may have no room for this.
};

struct client_thread {
  uint32_t generation;  // The one for which the sampler was started.
  bool is_inside;       // A signal handler that allocates must not wait for our lock.
  struct sampler sampler;
  uintptr_t last_block;  // The last that was counted, sampled or not.
  size_t last_size;
};

extern struct client client;
extern __thread struct client_thread client_own_thread __attribute__((tls_model("initial-exec")));

// A library that no loader knows has no thread-local storage.
struct client_thread *attached_find_thread(void);

static inline struct client_thread *client_thread(void) {
  return UNLIKELY(attachment.loader) ? attached_find_thread() : &client_own_thread;
}

// The next allocator is the one that the program would use without this library. Each of these is
// called once: to find its C functions, to count the calls that the loader binds straight to those,
// and to count its operators new and delete. False if a policy forbids that.
void malloc_find_next(void);
bool malloc_wrap_next(void);
bool operator_new_wrap(void);

enum heap_first_malloc malloc_find_first(void);
bool malloc_is_next_at(const void *address);  // Whether that is in the next allocator's file.
// Makes later look-ups of a function that a file exports give the wrapper.
bool malloc_redirect(const char *name, const void *function, const void *wrapper);

// Each finds the functions that its file hides. In an attached library it also redirects them.
void regions_link(void);
void sandbox_link(void);

// Gives one of our exported functions a second name, which no other file can take over.
#define DEFINE_OWN(name)                                                \
  extern const char own_##name[] __attribute__((visibility("hidden"))); \
  __asm__(".set own_" #name ", " #name);
#define LINK_NEXT(name) \
  if (NEXT(name) && attachment.loader) malloc_redirect(#name, (void *)next.name, own_##name);

// The first looks for a language's runtime among the files that the program starts with. The second
// sends its frames, if there is one, without ever faulting. Its caller holds the lock. It returns
// the copy's `stack_end`.
void runtime_frames_find(void);
uint64_t runtime_frames_send(struct ring_writer *writer);

// Why the library only passes calls on in this process, if it does.
enum heap_obstacle client_find_obstacle(void);

// Ends the profile, if there is one, and takes part in no other.
void client_give_up(enum heap_ending failure);

// Sets the library up in a new program or fork.
void client_start(void);
void client_start_attached(struct heap_control *control);

static inline bool client_is_idle(void) {
  return __builtin_expect(
      client.control && !atomic_load_explicit(&client.control->generation, memory_order_relaxed),
      1);
}

// Zero if the process is not being profiled.
static inline uint32_t client_generation(void) {
  if (UNLIKELY(!client.control)) return 0;
  // The loader allocates after it has mapped a library, and frees after it has unmapped one. Asking
  // it for its list would take a lock, which a fork may leave held.
  if (UNLIKELY(client.loader->r_state != RT_CONSISTENT)) client.are_mappings_sent = false;
  return atomic_load_explicit(&client.control->generation, memory_order_acquire);
}

// Comes before the next allocator makes a block. Returns the generation.
static inline uint32_t client_begin(void) {
  struct client_thread *thread = client_thread();
  thread->last_block = thread->last_size = 0;
  return client_generation();
}

void client_start_sampler(uint32_t generation);
void client_sample(uint32_t generation, const void *block, size_t size, const void *caller);

// False if the generation has ended since the call began, or if this thread has the lock already.
bool client_lock(uint32_t generation);
void client_unlock(void);
// For the holder of the lock. Returns the record's sequence number, or zero.
uint64_t client_send_stack(size_t size, uint32_t thinning);

// Counts a new block, unless the next allocator got it from another of our functions.
static inline __attribute__((always_inline)) void *client_count(uint32_t generation, void *block,
                                                                size_t size) {
  struct client_thread *thread = client_thread();
  if (!generation || !block || (uintptr_t)block - thread->last_block <= thread->last_size)
    return block;
  if (UNLIKELY(thread->generation != generation)) client_start_sampler(generation);
  if (UNLIKELY(sampler_chooses(&thread->sampler, size)))
    client_sample(generation, block, size, __builtin_return_address(0));
  thread->last_block = (uintptr_t)block;
  thread->last_size = size;
  return block;
}

// Takes a block out of those sampled, before another thread can be given its address. Returns its
// ticket, or zero. Unless `is_freed`, the caller follows with client_finish_realloc.
uint64_t client_remove_block(uint32_t generation, const void *block, bool is_freed);
void client_finish_realloc(uint32_t generation, const void *block, uint64_t ticket, bool is_freed);

static inline bool client_may_be_sampled(const void *block) {
  return UNLIKELY(sampled_blocks_may_have(&client.blocks, (uintptr_t)block));
}

// Comes before the next allocator frees the block.
static inline void client_note_free(const void *block) {
  uint32_t generation = client_generation();
  if (client_may_be_sampled(block)) client_remove_block(generation, block, true);
}

static inline void client_make_ready(void) {
  if (!client.control) client_start();
}

#pragma GCC visibility pop
