#include "src/profiling/waits/wait_reason.h"

const char *const wait_reason_names[REASON_COUNT] = {
    "running", "run queue", "lock", "interpreter lock", "network", "disk",
    "sleep",   "idle",      "other"};

const char *const waker_names[WAKER_COUNT] = {
    "[waker not seen]", "[not woken]",         "[waker not seen]", "[thread out of scope]",
    "[timer]",          "[network interrupt]", "[interrupt]"};
