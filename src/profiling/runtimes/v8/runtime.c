// V8, as Node.js 20, 22, 24 and 26 embed it. JavaScript's frames lie on the machine's stack, and
// chain by the frame pointer. But the collector moves and frees all that they point to. So each
// source of samples copies which function a frame runs (walk.h), and the reader later reads what
// names that function, and checks that it is the same one (functions.h).
//
//   frame -> function -> shared info -> scope info   Its name, and its place in the source.
//                                    -> script       Its number, name and source.
//                                    -> bytecodes -> table of positions (positions.h)
//   address -> instruction stream -> code            Found by its header, in front of the address:
//     baseline                  A table gives the bytecode of each instruction.
//     Maglev and TurboFan       A table gives its position, and which inlined call it belongs to.
//                               The deoptimization data has those calls and their functions.
//     regular expression        Its frame has the expression among its arguments.
//   WebAssembly                 wasm.h
//   builtins                    Functions named Builtins_* in the file, with no CFI. One of them is
//                               the interpreter, whose frame has the offset of its bytecode.
//
//   Node 22  A code's fields were rearranged, and bytecodes became no kind of array.
//   Node 24  A scope info has its positions at a fixed place, and flags that are no small integer.
//            Deoptimization data wraps its function. An expression's data is an object of its own.
//   Node 26  Tables of positions have another encoding.
//
// build.c has the offsets. Most come from the v8dbg_ variables that V8 exports for debuggers.
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/build.h"
#include "src/profiling/runtimes/v8/jit_names.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/v8/walk.h"

struct remote_walk {
  struct v8_walk walk;
  struct remote_memory *memory;
};

WALK_INLINE bool v8_read(struct v8_lookup *lookup, void *out, __u32 bytes, __u64 address) {
  return remote_memory_read(((struct remote_walk *)lookup)->memory, address, out, bytes);
}

static bool copy_frames(void *state, const struct runtime_layout *layout,
                        struct still_thread *thread, struct runtime_copy *copy) {
  struct remote_walk *remote = state;
  struct v8_walk *walk = &remote->walk;
  remote->memory = &thread->memory;
  walk->lookup.layout = v8_layout_of(layout);
  walk->sp = thread->sp;
  walk->fp = thread->fp;
  walk->first_argument = thread->first_argument;
  walk->thread_pointer = thread->thread_pointer;
  walk->seed = v8_mix(thread->process_serial, thread->time_ns >> V8_EPOCH_SHIFT);
  v8_walk_begin(walk);
  for (int i = 0; i < V8_MAX_STEPS && !v8_walk_step(walk); i++) continue;
  v8_walk_end(walk, copy);
  return walk->frame_count;
}

const struct runtime v8_runtime = {
    .language = "JavaScript",
    .names = &v8_names,
    .recognize = v8_build_recognize,
    .file_glob = "@(node|nodejs|libnode.so*)",
    .reads_memory_later = true,
    .copy = copy_frames,
    .copier_bytes = sizeof(struct remote_walk),
    .split_jit_name = v8_split_jit_name,
    .jit_line_shift = v8_jit_line_shift,
};
