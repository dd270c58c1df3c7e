// What `tperf record` and `tperf heap` say on stderr when their last part is complete.
#pragma once

#include "src/report/analysis/suppressions.h"
#include "src/session/heap_session.h"
#include "src/session/perf_session.h"

// `mine` is as a view's `own_globs`.
void record_summary_print(const struct perf_session *perf, const char *const *mine);
// Of a quiet session it gives only the warnings.
void record_summary_print_heap(const struct heap_session *heap, struct suppressions suppressions,
                               const char *const *mine);
