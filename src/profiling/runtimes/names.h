// What a runtime tells reports about the names of its frames. A trace does not say which runtime a
// frame is from, so every rule is tried on every frame. Any field may be null.
#pragma once

#include "src/base/text.h"
#include "src/profiling/waits/wait_reason.h"

// A frame as a report has it.
struct named_frame {
  const char *function;
  const char *file;  // Empty if unknown.
  uint32_t line;
  const char *module;
  bool is_unnamed;
  const char *path;  // The module's.
  bool is_language;
  bool is_runtime;
};

// From the least to the most likely to be the code that somebody wants to change.
enum frame_owner {
  OWNER_SYSTEM,   // The kernel, the C library, and a language's runtime and standard library.
  OWNER_LIBRARY,  // A dependency.
  OWNER_USER,
};

// What a runtime does beside running the program.
enum runtime_duty { DUTY_NONE, DUTY_COLLECTOR, DUTY_COMPILER, DUTY_COUNT };

// Patterns for names_match, by duty.
struct runtime_duties {
  const char *const *entries[DUTY_COUNT];  // The native functions through which the work starts.
  // The names that the runtime gives to threads that do nothing else. Such a name counts only for a
  // stack that is in `own_modules`.
  const char *const *threads[DUTY_COUNT];
};

// Gives the reason of a wait that has such a frame, up to the first that is the user's. The
// innermost counts. The globs are for FNM_EXTMATCH, and a null one matches all.
struct wait_rule {
  const char *function;  // Empty for code with no name.
  const char *place;     // The file of a language's frame, and the module of any other.
  const char *callee;    // The next inner frame of the same kind, or empty.
  enum wait_reason reason;
  // A weak rule gives way to one further out, and to the facts of the call. With REASON_IDLE it
  // marks a wait for another thread's word, which is idle only at the top of a thread's work.
  bool is_weak;
  const char *awaited;  // What a task is blocked on, in the language's terms. May be null.
  bool is_own_task;     // Whether the runtime has started the task for itself.
  // Whether it is a guess that holds only if the language's innermost frame was read, and has no
  // rule.
  bool needs_language;
};

// The lists are patterns for names_match.
struct runtime_names {
  const char *const *own_modules;      // The paths of the runtime's own native code.
  const char *const *standard_files;   // The source files of its standard library.
  const char *const *start_up_files;   // Those of them that only load and start the program.
  const char *const *package_folders;  // Where the sources and native modules of dependencies lie.
  const char *const *module_names;     // Its loadable modules, if they do not end in .so.
  const char *const *script_files;     // Sources that it runs as they are, with no build.
  const char *bundled_glob;            // The paths of libraries that are installed with it.
  const struct wait_rule *wait_rules;  // Zeros follow the last.
  // Whether the frame is where an event loop runs one of its tasks.
  bool (*runs_task)(const struct named_frame *frame);
  const struct runtime_duties *duties;

  // Whether a name is this language's, although its colons or brackets could be those of C++.
  bool (*is_own_name)(const char *function);
  // The length of a name without the number that its compiler has counted it by, or zero. Two
  // builds may count differently.
  size_t (*unnumbered_length)(const char *function);

  // For a language whose owners show in the names of its functions.
  bool (*has_frame)(const struct named_frame *frame);
  enum frame_owner (*owner_of)(const struct named_frame *frame);
  // If names start with their vendor, the code of the main function's vendor is the user's.
  size_t (*vendor_length)(const char *function);
  const char *const *main_functions;
  // The main function that a command line names, in `scratch`, or null.
  const char *(*find_main)(const char *program, const char *arguments, struct buffer *scratch);
};

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Whether the text holds any of the patterns. A first ^ stands for its start, and a last $ for its
// end. A first slash also stands for the start, as of a relative path. An empty text holds none.
bool names_match(const char *text, const char *const *patterns);
