// The one list of runtimes. Each line names a folder beside this file, and the parts that it has.
// list.gni reads the same lines, and BPF programs and the heap library include this too.
//
//   RUNTIME: Defines NAME_runtime, the struct of runtime.h, in the target NAME:NAME.
//   READER:  Defines NAME_reader, the operations of unwind/runtime_reader.h, in NAME:reader.
//   COPIER:  Has frames that the stack alone does not name, so each source of samples copies them.
//            It implements the `copy` of runtime.h, heap_copier.h and bpf_copier.h.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

// A file that holds several runtimes counts as the first.
// clang-format off
#define RUNTIME_LIST(RUNTIME, READER, COPIER)     \
  RUNTIME(python)  READER(python)  COPIER(python) \
  RUNTIME(hotspot) READER(hotspot)                \
  RUNTIME(v8)      READER(v8)      COPIER(v8)     \
  RUNTIME(dotnet)                                 \
  RUNTIME(go)      READER(go)                     \
  RUNTIME(ruby)    READER(ruby)    COPIER(ruby)   \
  RUNTIME(php)     READER(php)     COPIER(php)
// clang-format on

// Each macro expands DO(name) for each runtime that has the part.
#define EACH_RUNTIME(DO) RUNTIME_LIST(DO, RUNTIME_SKIP, RUNTIME_SKIP)
#define EACH_RUNTIME_READER(DO) RUNTIME_LIST(RUNTIME_SKIP, DO, RUNTIME_SKIP)
#define EACH_RUNTIME_COPIER(DO) RUNTIME_LIST(RUNTIME_SKIP, RUNTIME_SKIP, DO)
#define RUNTIME_SKIP(name)

// Ids pass only between programs of one build, and are in no trace.
#define RUNTIME_ID(name) RUNTIME_ID_##name
#define RUNTIME_ENUMERATOR(name) RUNTIME_ID(name),
enum { RUNTIME_ID(none) = RUNTIME_NONE, EACH_RUNTIME(RUNTIME_ENUMERATOR) RUNTIME_ID_LIMIT };
