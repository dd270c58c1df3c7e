// CPython 3.8 to 3.15, also free-threaded. Its frames lie on the heap, and change with every call.
// So each source of samples copies them (walk.h) into a chain (chain.h), which the reader puts
// among the native frames (weave.h).
//
//   _PyRuntime -> interpreters -> thread states   A state's id is its thread's pthread_t.
//   thread state -> frame -> its caller ...       Each has the instruction that it is running.
//   frame -> code object -> name, file, table of lines
//
//   3.8 to 3.10  Each frame has a call of _PyEval_EvalFrameDefault, the loop, to itself.
//   3.11         A call of the loop runs many frames, and links them from a cframe on the stack.
//   3.12         Each call of the loop also links a shim frame, which lies on the stack.
//   3.13         The cframe is gone, and _PyRuntime starts with a table of most offsets.
//   3.14         References have tags. With free threading, threads have copies of the bytecode.
//   3.15         A thread's frames end at a base frame, which runs no code.
//
// The table of lines changed in 3.10 and in 3.11 (code_store.c). known_layouts.inc has the offsets.
// jit_frames.c steps through the code that its JIT makes, and greenlets.c finds a greenlet's root.
// tasks.c and threads.c read the objects of the modules asyncio and threading.
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/python/build.h"
#include "src/profiling/runtimes/python/tasks.h"
#include "src/profiling/runtimes/python/threads.h"
#include "src/profiling/runtimes/python/walk_state.h"
#include "src/profiling/runtimes/thread_block.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#define WALK_OWNS_BLOCK(walk, block) \
  still_thread_owns_block(((struct remote_walk *)(walk))->thread, block)

struct remote_walk {
  struct python_walk walk;
  struct still_thread *thread;
};

#include "src/profiling/runtimes/python/walk.h"

WALK_INLINE bool python_read(struct python_walk *walk, void *out, __u32 bytes, __u64 address) {
  return remote_memory_read(&((struct remote_walk *)walk)->thread->memory, address, out, bytes);
}

WALK_INLINE bool python_read_shared(struct python_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return python_read(walk, out, bytes, address);
}

static bool copy_chain(void *state, const struct runtime_layout *layout,
                       struct still_thread *thread, struct runtime_copy *copy) {
  struct remote_walk *remote = state;
  struct python_walk *walk = &remote->walk;
  remote->thread = thread;
  walk->build = python_build_of(layout);
  walk->thread_pointer = thread->thread_pointer ?: (uint64_t)thread->inner_tid;  // For the hints.
  walk->pc = thread->pc;
  walk->seed = thread->process_serial;
  walk->epoch = (thread->time_ns >> PYTHON_EPOCH_SHIFT) + thread->lost_copies;
  python_walk_begin(walk);
  for (int i = 0; i < PYTHON_MAX_STEPS && !python_walk_step(walk); i++) continue;
  copy->bytes = walk->chain;
  copy->size = walk->chain_bytes;
  return walk->chain_bytes > sizeof(struct python_record);
}

// With -X perf, each function is called through a trampoline that has such a name.
static bool split_jit_name(char *name, struct jit_name *split, struct buffer *scratch UNUSED) {
  if (!text_starts_with(name, "py::")) return false;
  *split = (struct jit_name){name, "", 0, ROLE_RUNTIME};
  return true;
}

const struct runtime python_runtime = {
    .language = "Python",
    .frame_type = "cpython",
    .recognize = python_build_recognize,
    .names = &python_names,
    .file_glob = PYTHON_FILE_GLOB,
    .copy = copy_chain,
    .copier_bytes = sizeof(struct remote_walk),
    .list_tasks = python_tasks_list,
    .task_marker = "[asyncio task]",
    .list_threads = python_threads_list,
    .malloc_setting = "PYTHONMALLOC=malloc",
    .split_jit_name = split_jit_name,
};
