// Where V8 collects garbage and compiles. Its pool of threads does both, so their names say
// nothing.
#include "src/profiling/runtimes/runtime.h"

#define V8(name) "^v8::internal::" name

const struct runtime_duties v8_duties = {
    .entries[DUTY_COLLECTOR] = PATTERNS(
        // On the program's thread.
        V8("Heap::CollectGarbage("), V8("Heap::PerformGarbageCollection("),
        V8("IncrementalMarking"),
        // The jobs of the pool.
        V8("Scavenger"), V8("ConcurrentMarking::"), V8("YoungGenerationMarkingJob::"),
        V8("Sweeper::"), V8("ArrayBufferSweeper::SweepingState::"), V8("PageEvacuationJob::"),
        V8("PointersUpdatingJob::"), V8("MarkCompactCollector::"),
        V8("MemoryAllocator::Unmapper::"), V8("(anonymous namespace)::ParallelClearingJob::")),
    .entries[DUTY_COMPILER] =
        PATTERNS(V8("Compiler::"), V8("OptimizingCompile"), V8("OptimizedCompilationJob::"),
                 V8("BackgroundCompileTask::"), V8("maglev::MaglevConcurrentDispatcher::"),
                 V8("baseline::BaselineBatchCompiler::"),
                 V8("baseline::ConcurrentBaselineCompiler::"), V8("wasm::WasmCompilationUnit::"),
                 V8("wasm::(anonymous namespace)::BackgroundCompileJob::")),
};
