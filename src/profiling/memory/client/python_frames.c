#include "src/profiling/memory/client/python_frames.h"

#include <pthread.h>
#include <sys/uio.h>

#include "src/base/clock.h"
#include "src/base/hash_map.h"
#include "src/base/macros.h"
#include "src/profiling/memory/client/loaded_file.h"
#include "src/profiling/memory/client/sandbox.h"
#include "src/profiling/memory/client/stack_copy.h"
#include "src/profiling/runtimes/python/build.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/python/walk.h"

enum { PAGE_BYTES = 4096, TESTED_SLOTS = 64 };

// A process without Python never touches its pages.
static struct {
  struct python_walk walk;
  pid_t tid;                       // Zero until this walk has needed it.
  uintptr_t tested[TESTED_SLOTS];  // Pages that this walk has found readable.
} state;

static struct python_build own_build;

static void *at(uintptr_t address) {
  return (void *)address;  // NOLINT(performance-no-int-to-ptr)
}

// A frame that is being cleared may point at what has been freed. Any other keeps its code alive,
// so a page cannot go between the test and the copy.
WALK_INLINE bool python_read(struct python_walk *walk UNUSED, void *out, __u32 bytes,
                             __u64 address) {
  if (address < PAGE_BYTES || address > INT64_MAX) return false;
  for (uintptr_t page = address & -PAGE_BYTES; page < address + bytes; page += PAGE_BYTES) {
    uintptr_t *slot = &state.tested[hash_mix(page) % TESTED_SLOTS];
    if (*slot != page && !stack_copy_is_readable(page)) return false;
    *slot = page;
  }
  memcpy(out, at(address), bytes);
  return true;
}

WALK_INLINE bool python_read_shared(struct python_walk *walk UNUSED, void *out, __u32 bytes,
                                    __u64 address) {
  if (sandbox_forbids(FOR_OTHER_MEMORY)) return false;
  state.tid = state.tid ?: gettid();
  return process_vm_readv(state.tid, &(struct iovec){out, bytes}, 1,
                          &(struct iovec){at(address), bytes}, 1, 0) == bytes;
}

struct loaded_source {
  struct python_source source;
  const struct loaded_file *file;
};

static __u64 find_symbol(const struct python_source *source, const char *name) {
  const struct loaded_file *file = ((const struct loaded_source *)source)->file;
  const ElfW(Sym) *symbol = loaded_file_find_export(file, name);
  return symbol ? file->base + symbol->st_value : 0;
}

static const void *read_loaded(const struct python_source *source, __u64 address, size_t bytes) {
  const struct loaded_file *file = ((const struct loaded_source *)source)->file;
  return loaded_file_contains(file, at(address)) &&
                 loaded_file_contains(file, at(address + bytes - 1))
             ? at(address)
             : NULL;
}

// A program may have its own copy of a library's variable, which the library then uses too. The
// first file that exports it has that.
static bool try_file(const struct loaded_file *file, void *context) {
  __u64 *code_type = context;
  struct loaded_source loaded = {{find_symbol, .read = read_loaded}, file};
  *code_type = *code_type ?: find_symbol(&loaded.source, "PyCode_Type");
  if (find_symbol(&loaded.source, "_PyEval_EvalFrameDefault"))
    own_build = python_build_find(&loaded.source);
  own_build.code_type = *code_type;
  return own_build.minor;
}

void python_frames_find_interpreter(void) { loaded_file_each(try_file, &(__u64){0}); }

void python_frames_send(struct ring_writer *writer) {
  const struct heap_control *control = writer->control;
  if (!control->wants_python || !(own_build.is_known || control->has_python)) return;
  struct python_walk *walk = &state.walk;
  walk->build = own_build.is_known ? own_build : control->python;
  walk->thread_pointer = (uintptr_t)pthread_self();
  // A child has another control page, and its parent's memory of what was described.
  walk->seed = hash_mix(getpid()) + writer->generation;
  walk->epoch = clock_ns(CLOCK_MONOTONIC_COARSE) >> PYTHON_EPOCH_SHIFT;
  state.tid = 0;
  memset(state.tested, 0, sizeof state.tested);
  python_walk_begin(walk);
  for (int i = 0; i < PYTHON_MAX_STEPS && !python_walk_step(walk); i++) continue;
  void *body = walk->chain_bytes <= writer->ring_bytes / 4
                   ? ring_writer_reserve(writer, walk->chain_bytes)
                   : NULL;
  if (!body) return;
  memcpy(body, walk->chain, walk->chain_bytes);
  ring_writer_send(writer,
                   (struct heap_record){HEAP_PYTHON_CHAIN, .body_bytes = walk->chain_bytes});
}
