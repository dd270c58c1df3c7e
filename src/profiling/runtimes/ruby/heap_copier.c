// Walks the frames of the thread that allocates, inside the heap profiler's library.
#include "src/profiling/runtimes/script/heap_copier.h"
// These need the one above.
#include "src/profiling/runtimes/ruby/build.h"
#include "src/profiling/runtimes/ruby/walk.h"

SCRIPT_HEAP_COPIER(ruby, "ruby_run_node", build.script.is_known &&build.symbols)
