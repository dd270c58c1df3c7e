// Requests to a helper process, and its replies. A daemon reads a profiled process's files in no
// other way. The rest of this folder runs in the helper.
#pragma once

#include <limits.h>
#include <stdio.h>

#include "src/base/fd_passing.h"
#include "src/profiling/disassembly/code_range.h"
#include "src/profiling/elf/elf_types.h"
#include "src/profiling/process/proc_text.h"
#include "src/profiling/runtimes/inspection.h"
#include "src/profiling/symbols/range_map.h"

// The only argument of a helper. Its socket is its standard input.
#define HELPER_ARGUMENT "--file-helper"

enum file_operation {
  FILE_IDENTIFY,      // Finds the mapped file, and replies with its key.
  FILE_LOAD_IMAGE,    // Replies with a descriptor of the module's image.
  FILE_READ_CODE,     // Replies with the block at `offset`.
  FILE_DERIVE_RULES,  // Replies with a descriptor of the unwind rules for `code`.
  // The same for a JIT's function, which is in the file at `path`, or else in the owner's memory.
  // With an `offset`, the file is a jitdump, and has a copy there.
  FILE_DERIVE_JIT_RULES,
  // Replies with a descriptor of `count` looks at the map, and then its text from `offset` on.
  FILE_READ_JIT_MAP,
  // Reads on from `offset`, up to the reply's `key.size`. Replies with a jit_dump_state in `count`,
  // and any events in a descriptor, each as a struct jit_event and a terminated name.
  FILE_READ_JIT_DUMP,
  // For the script at `path`, whose code is the `offset` bytes in the data descriptor. Replies with
  // a descriptor of its source map's position_table.
  FILE_READ_SOURCE_MAP,
  FILE_FIND_ANCESTORS,   // Replies with `count` ancestors of the owner in `code`, its parent first.
  FILE_FIND_MOVED_CODE,  // Replies with a descriptor of struct moved_run, each followed by a path.
  // Replies with the bytes of `offset` ranges of a process's memory in `code`, one after another,
  // and with a count of those that could not be read, which are zeros. One range may be longer than
  // `code`, and then comes in a descriptor.
  FILE_READ_MEMORY,
  // Makes the `inspection` of the memory in the data descriptor. Replies with a descriptor of its
  // records, and with its hint in `key.size`.
  FILE_INSPECT,
  FILE_FIND_LINES,      // Appends the answers to the questions in the data descriptor.
  FILE_FIND_JIT_NAMES,  // The same, from the jitdump at `path`, or else from the JIT map.
  FILE_SYMBOLIZE,       // As FILE_FIND_LINES, with symbols too, by `path` and `build_id` alone.
};

enum jit_dump_state {
  JIT_DUMP_BUFFERED,  // Empty or cut inside a record: the runtime may hold more in its buffer.
  JIT_DUMP_CURRENT,
  JIT_DUMP_HAS_MORE,
  JIT_DUMP_BAD,
};

// The slots of the descriptors that go with a request. A reply uses only the last.
enum { FILE_SLOT_PIN, FILE_SLOT_ROOT, FILE_SLOT_DATA };

enum { CODE_BLOCK_BYTES = 4096, MAX_SYMBOL_FOLDERS_BYTES = 2048 };

// What tells one version of a file from all others.
struct file_key {
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  uint64_t modified_ns;
  // Whether the process may run it but not read it. Then only its unwind tables are used.
  uint64_t is_run_only;
};

// A process from which another descends by forks alone, so that the other has its code.
struct ancestor {
  struct space_owner owner;
  struct time_bounds forked_at;  // When it made the next process in that line.
};

enum { MAX_CODE_ANCESTORS = 8 };

// Code of a file that its process has copied to other memory at the same address, and that still
// equals the file's.
struct moved_run {
  uint64_t start;
  uint64_t end;  // The same as `start` if the code was compared, and all of it differs.
  uint64_t offset;
  struct file_identity identity;
  bool differs_before;  // Whether the code next to the run was compared, and is not the file's.
  bool differs_after;
};

enum { MAX_MOVED_RUNS = 1024 };

struct memory_range {
  uint64_t address;
  uint64_t bytes;
};

enum { MAX_MEMORY_RANGES = MAX_SYMBOL_FOLDERS_BYTES / sizeof(struct memory_range) };

struct file_request {
  enum file_operation operation;
  struct space_owner owner;  // The root travels as a descriptor.
  struct file_identity identity;
  uint64_t start;  // Of the mapping.
  uint64_t end;
  bool is_behind_lock;    // Whether opening it through /proc/PID/map_files would hang.
  bool is_32_bit_vdso;    // An empty path means a vDSO, and this says which.
  bool skips_cache;       // Whether the cache on disk has hung, and is to be left alone.
  bool splits_names;      // For FILE_FIND_JIT_NAMES, into functions, files and lines.
  bool is_two_byte;       // For FILE_READ_SOURCE_MAP: whether the code is in UTF-16.
  uint64_t in_use_at_ns;  // A file written after this time is not the one that ran.
  struct file_key key;    // From FILE_IDENTIFY, for the operations after it.
  uint64_t offset;
  struct code_range code;
  struct build_id build_id;
  union {
    char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];  // Separated by colons.
    struct memory_range ranges[MAX_MEMORY_RANGES];
    struct inspection_request inspection;
  };
  char path[PATH_MAX];
};

enum file_status { FILE_OK, FILE_MISSING, FILE_BAD, FILE_HUNG };
#define FILE_TOOK_TOO_LONG "reading it took too long"

struct file_reply {
  enum file_status status;
  uint32_t count;
  struct file_key key;
  bool is_per_user;         // Whether the key might differ for another user.
  char problem[160];        // Also with FILE_OK, for a part that could not be read.
  struct build_id missing;  // For FILE_SYMBOLIZE, that of a debug file that was not found.
  uint8_t code[CODE_BLOCK_BYTES];
};

// Sets the status and the problem, and returns false.
static inline bool file_reply_fail(struct file_reply *reply, enum file_status status,
                                   const char *problem) {
  reply->status = status;
  snprintf(reply->problem, sizeof reply->problem, "%s", problem);
  return false;
}
