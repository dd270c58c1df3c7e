// What each runtime tells the rest of the profiler about itself: how to recognize its file, copy
// its frames, read its names and start it. Any field may be null. Any thread may call these; what
// needs the unwinder is in unwind/runtime_reader.h.
#pragma once

#include <sys/types.h>

#include "src/base/cursor.h"
#include "src/base/text.h"
#include "src/profiling/runtimes/inspection.h"
#include "src/profiling/runtimes/names.h"
#include "src/profiling/runtimes/remote_memory.h"
#include "src/profiling/runtimes/runtime_file.h"
#include "src/profiling/runtimes/runtime_stack.h"
#include "src/profiling/symbols/frame_role.h"
#include "src/profiling/symbols/symbol_table.h"

// Takes the contents of a runtime's own table of functions, in the order of addresses.
struct function_sink {
  void (*add_function)(struct function_sink *sink, uint64_t start, uint32_t size, const char *name);
  bool (*add_frame_size)(struct function_sink *sink, struct frame_size row);  // False when full.
};

// Takes what such a table says of some addresses, with the innermost inlined function first.
struct line_sink {
  const uint64_t *addresses;
  size_t count;
  void (*add_lines)(struct line_sink *sink, size_t index, const struct source_line *lines,
                    size_t count);
};

// A thread of another process that stands still.
struct still_thread {
  struct remote_memory memory;
  uint64_t thread_pointer;  // Any address in the first 4 KiB from its pthread_t.
  uint64_t pc, sp;          // Zero if unknown.
  uint64_t process_serial;
  uint64_t time_ns;
  uint64_t lost_copies;  // A copy may refer to an earlier one, unless this has risen since.
  pid_t inner_tid;       // As the thread itself knows it. Only if `thread_pointer` is zero.
  // Registers, or zero if unknown. The last is where an interpreter may keep its place: r15, or
  // x28.
  uint64_t fp, first_argument, bytecode_register;
};

// A process that a command of ours has started, and that generates code.
struct launched_process {
  pid_t pid;
  bool maps_runtime;  // Whether a file of it has matched `file_glob`.
};

// A runtime's library, as the memory of a process shows it.
struct loaded_library {
  struct remote_memory *memory;
  // The address of an exported variable, or zero.
  uint64_t (*find_variable)(const struct loaded_library *library, const char *name);
};

// An allocator that a program has linked in, and that takes nothing from malloc.
struct own_allocator {
  const char *name;
  const char *remedy;  // Completes "For single blocks, ...".
  // A program's file shows it by one of these. With neither, a runtime's library does.
  const char *symbol;  // How the name of one of its functions ends. Programs add prefixes.
  const char *section;
};

struct runtime {
  const char *language;    // For messages.
  const char *frame_type;  // What OpenTelemetry calls its frames.

  // Files.
  // The one rule for whether a 64-bit file holds this runtime. It fills in the layout's words.
  bool (*recognize)(const struct runtime_file *file, struct runtime_layout *layout);
  // The usual names of such a file, without folders, for FNM_EXTMATCH. A name only says where to
  // look first.
  const char *file_glob;
  // For a runtime whose files name their functions and give their frames' sizes in its own table.
  void (*read_functions)(const struct runtime_file *file, struct function_sink *sink);
  void (*read_lines)(const struct runtime_file *file, struct line_sink *sink);
  // The ending of files that are not ELF, and whose code a JIT map or a jitdump names.
  const char *precompiled_suffix;

  // Samples.
  bool reads_memory_later;  // Whether its reader needs the memory of the process.
  // For a runtime that the list gives a copier. `state` is `copier_bytes` that start as zeros, and
  // holds the copy until the next call. False if the thread has no frames.
  bool (*copy)(void *state, const struct runtime_layout *layout, struct still_thread *thread,
               struct runtime_copy *copy);
  size_t copier_bytes;
  // For a runtime that makes its own stacks. It is asked about every process, and sets nothing in
  // another's. `memory` is /proc/PID/mem. bpf_stacks.h has the same for the BPF sampler.
  void (*find_stack)(struct runtime_stack *found, const struct stack_query *query, int memory);

  // Inspections. A helper calls these while the process runs on.
  void (*list_tasks)(struct inspection *inspection);
  const char *task_marker;  // The root of each task's stack.
  void (*list_threads)(struct inspection *inspection);

  // Heap profiles.
  struct own_allocator allocator;
  const char *malloc_setting;  // The NAME=VALUE that turns the runtime's own allocator off.

  // Names.
  const struct runtime_names *names;  // For reports. Never null.
  // For a name from a JIT map or a jitdump that has a colon. `split` starts with the whole name,
  // and any file and line from the jitdump. False, with nothing changed, for another runtime's
  // name. The parts point into the name or into `scratch`.
  bool (*split_jit_name)(char *name, struct jit_name *split, struct buffer *scratch);
  // What the runtime adds to the addresses of a function's lines in a jitdump.
  uint64_t (*jit_line_shift)(const char *name);

  // Launching.
  // Finds a byte to set to 1 in a process of the command, or leaves `address` zero. False if it is
  // too early to tell, and then the process's next thread brings another call.
  bool (*find_switch)(const struct loaded_library *library, uint64_t *address);
  // The NAME=VALUE that has a command's processes write the files that name their code. The caller
  // frees it. False when out of memory; the variable stays null if the user has set it.
  bool (*make_variable)(char **variable);
  const char *folder_variable;    // The name of the one that says where those files go.
  const char *naming_setting[2];  // The name and the value of one more that they need.
  // Removes the files that only our variable caused.
  void (*remove_files)(const struct launched_process *process);
  const char *naming_advice;  // Completes "Start ...", for a process that we did not start.
};

// Cuts a separator and a number off the end of the text. Zero if the text does not end so.
static inline uint32_t jit_name_cut_number(char *text, char separator) {
  char *last = strrchr(text, separator);
  uint64_t number;
  if (!last || !text_to_number(last + 1, &number)) return 0;
  *last = '\0';
  return MIN(number, INT32_MAX);
}

#define RUNTIME_DECLARATION(name)                    \
  extern const struct runtime name##_runtime;        \
  extern const struct runtime_duties name##_duties;  \
  extern const struct wait_rule name##_wait_rules[]; \
  extern const struct runtime_names name##_names;
EACH_RUNTIME(RUNTIME_DECLARATION)
