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
//                               builtins.h finds them in a stripped file.
//
//   Node 22  A code's fields were rearranged, and bytecodes became no kind of array.
//   Node 24  A scope info has its positions at a fixed place, and flags that are no small integer.
//            Deoptimization data wraps its function. An expression's data is an object of its own.
//   Node 26  Tables of positions have another encoding.
//
// build.c has the offsets. Most come from the v8dbg_ variables that V8 exports for debuggers.
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/build.h"
#include "src/profiling/runtimes/v8/builtins.h"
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

static void read_functions(const struct runtime_file *file, struct function_sink *sink) {
  if (!file->find_section(file, ".symtab").size && file->find_section(file, ".rodata").size > MIB &&
      file->has_function(file, V8_VERSION_FUNCTION))
    v8_builtins_read(file, sink);
}

// Without the builtins' names, interpreted frames would vanish unmarked.
static bool recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  if (!v8_build_recognize(file, layout)) return false;
  struct v8_layout own = v8_layout_of(layout);
  own.is_known = own.is_known && file->has_function(file, V8_INTERPRETER_BUILTIN);
  memcpy(layout->words, &own, sizeof own);
  return true;
}

const struct runtime v8_runtime = {
    .language = "JavaScript",
    .frame_type = "v8js",
    .names = &v8_names,
    .recognize = recognize,
    .file_glob = "@(node|nodejs|libnode.so*)",
    .read_functions = read_functions,
    .reads_memory_later = true,
    .copy = copy_frames,
    .copier_bytes = sizeof(struct remote_walk),
    .split_jit_name = v8_split_jit_name,
    .jit_line_shift = v8_jit_line_shift,
};
