// The Java methods that frames have led to: their names, files and lines.
#pragma once

#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/hotspot/jvm.h"

struct java_method {
  struct validity validity;
  struct source_function function;  // Has the locations of interpreted frames, by bytecode.
  uint64_t code;                    // The address of its bytecode.
  uint32_t code_bytes;
  bool may_call;
  size_t bytes;  // Of our memory.
  VECTOR(struct java_line) lines;
};

// Null if there is no method at the address. The result lasts until a check has found it gone.
struct java_method *java_method_find(struct jvm *jvm, uint64_t address);

// Zero if unknown.
uint32_t java_method_line(const struct java_method *method, int64_t bytecode);

void java_methods_clear(struct jvm *jvm);
