// Where HotSpot collects garbage and compiles. The kernel cuts a thread's name at 15 bytes.
#include "src/profiling/runtimes/runtime.h"

const struct runtime_duties hotspot_duties = {
    // "VM Thread" runs the pauses, but also every other operation at a safepoint.
    .entries[DUTY_COLLECTOR] = PATTERNS(
        "^VM_G1Collect", "^VM_G1Pause", "^VM_G1Concurrent", "^VM_G1TryInitiate", "^VM_CGC_",
        "^VM_CMS_", "^VM_GenCollect", "^VM_Serial", "^VM_Parallel", "^VM_CollectForMetadata",
        "^VM_Shenandoah", "^VM_ZOperation", "^VM_XOperation", "^ConcurrentGCThread::run("),
    .entries[DUTY_COMPILER] = PATTERNS("^CompileBroker::compiler_thread_loop("),
    .threads[DUTY_COLLECTOR] =
        PATTERNS("^GC Thread#", "^ParGC Thread#", "^G1 ", "^CMS ", "^Shenandoah ", "^ZWorker",
                 "^ZDriver", "^ZDirector", "^ZUnmapper", "^ZUncommitter", "^XWorker", "^XDriver",
                 "^XDirector", "^XUnmapper", "^XUncommitter"),
    .threads[DUTY_COMPILER] = PATTERNS("^C1 CompilerThre", "^C2 CompilerThre", "^JVMCI"),
};
