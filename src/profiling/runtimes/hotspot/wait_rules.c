// Why a thread of the JVM waits.
#include "src/profiling/runtimes/runtime.h"

#define CONCURRENT "java.util.concurrent."

// clang-format off
const struct wait_rule hotspot_wait_rules[] = {
    {"@(ObjectMonitor::@(enter*|EnterI|ReenterI|reenter*)|*Runtime::*monitorenter*|"
     "*Runtime::complete_monitor_locking*)", .reason = REASON_LOCK},
    {"@(JVM_Sleep*|java.lang.Thread.sleep*)", .reason = REASON_SLEEP},
    {"@(*.misc.Unsafe.park|java.lang.Object.wait*)", "*", .reason = REASON_IDLE, .is_weak = true},
    {CONCURRENT "@(locks.@(Reentrant*|StampedLock).*@(lock|Lock)?(Interruptibly)|"
     "Semaphore.?(try)[aA]cquire*)", .reason = REASON_LOCK},
    {CONCURRENT "@(*Future*.@(get|join)|*Queue.@(put|offer))", .reason = REASON_OTHER},
    {"@(*.ThreadPoolExecutor.getTask|" CONCURRENT "ForkJoinPool.@(awaitWork|runWorker)|"
     "java.util.TimerThread.mainLoop)", .callee = "!(*.run|*Exec*)", .reason = REASON_IDLE},
    {"java.lang.ref.@(*ReferenceQueue.remove*|Reference.waitForReferencePendingList)",
     .reason = REASON_IDLE},
    {"@(java.net|sun.nio.ch).*.@(accept|socketAccept)", .reason = REASON_IDLE},
    {"sun.nio.ch.EPollSelectorImpl.doSelect", .callee = "*[wW]ait", .reason = REASON_IDLE},
    {0},
};
// clang-format on
