// Why a goroutine, or a thread of Go's scheduler, waits. The words are those of Go's own dumps.
#include "src/profiling/runtimes/runtime.h"

#define WEAK .is_weak = true

// In a method's name, * and ? stand for the marks round its receiver.
// clang-format off
const struct wait_rule go_wait_rules[] = {
    {"runtime.@(stopm|stoplockedm|find[Rr]unnable|sysmon|templateThread|notetsleepg)?(.abi0)",
     .reason = REASON_IDLE},
    {"runtime.@(forcegchelper|bgsweep|bgscavenge|runfinq|runFinalizers|runCleanups|gcBgMarkWorker|"
     "updateMaxProcsGoroutine|ensureSigM.func1)", .reason = REASON_IDLE, .is_own_task = true},
    {"unique.runtime_registerUniqueMapCleanup*", .reason = REASON_IDLE, .is_own_task = true},
    {"?(internal/)sync.runtime_SemacquireMutex", .reason = REASON_LOCK,
     .awaited = "sync.Mutex.Lock"},
    {"sync.runtime_SemacquireRWMutex*", .reason = REASON_LOCK, .awaited = "sync.RWMutex"},
    {"sync.*WaitGroup?.Wait", .reason = REASON_IDLE, WEAK, "sync.WaitGroup.Wait"},
    {"sync.runtime_notifyListWait", .reason = REASON_IDLE, WEAK, "sync.Cond.Wait"},
    {"time.Sleep", .reason = REASON_SLEEP, .awaited = "sleep"},
    {"runtime.chansend", .reason = REASON_OTHER, .awaited = "chan send"},
    {"runtime.chanrecv", .reason = REASON_IDLE, WEAK, "chan receive"},
    {"runtime.@(selectgo|block)", .reason = REASON_IDLE, WEAK, "select"},
    {"internal/poll.runtime_pollWait", .reason = REASON_NETWORK, WEAK, "IO wait"},
    {"os.*File?.*", .callee = "internal/poll.*", .reason = REASON_OTHER, WEAK, "IO wait"},
    {"internal/poll.*FD?.Accept", .reason = REASON_IDLE, .awaited = "IO wait"},
    // A connection that is kept open for its next request.
    {"net/http.*@(conn?.serve|connReader?.backgroundRead|persistConn?.readLoop)",
     .callee = "*.@(Peek|readRequest|Read)", .reason = REASON_IDLE, .awaited = "IO wait"},
    {"net/http.*persistConn?.roundTrip", .reason = REASON_NETWORK, .awaited = "select"},
    {0},
};
// clang-format on
