// Walks the frames of the thread that allocates, inside the heap profiler's library.
#include "src/profiling/runtimes/script/heap_copier.h"
// These need the one above.
#include "src/profiling/runtimes/php/build.h"
#include "src/profiling/runtimes/php/walk.h"

SCRIPT_HEAP_COPIER(php, "zend_call_function", build.script.is_known)
