// Where Go collects garbage. Any thread may, in a worker's goroutine or to pay for an allocation.
#include "src/profiling/runtimes/runtime.h"

// A name also stands for its closures, which run on the thread's own stack.
const struct runtime_duties go_duties = {
    .entries[DUTY_COLLECTOR] = PATTERNS(
        "^runtime.gcBgMarkWorker", "^runtime.gcAssistAlloc", "^runtime.gcStart", "^runtime.gcMark",
        "^runtime.gcDrain", "^runtime.wbBufFlush", "^runtime.bgsweep", "^runtime.sweepone"),
};
