#include "src/tracing/event_names.h"

#include <linux/perf_event.h>

// Perfetto's names are the kernel's. Configs and traces use these numbers, so libpfm4 cannot help.
#define SW(id, name) [PB__COUNTER__SW_##id] = {name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id}
#define HW(id, name) [PB__COUNTER__HW_##id] = {name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id}

struct counter_facts event_names_of_counter(Pb__Counter counter) {
  static const struct counter_facts counters[LAST_COUNTER + 1] = {
      SW(CPU_CLOCK, "cpu-clock"),
      SW(PAGE_FAULTS, "page-faults"),
      SW(TASK_CLOCK, "task-clock"),
      SW(CONTEXT_SWITCHES, "context-switches"),
      SW(CPU_MIGRATIONS, "cpu-migrations"),
      SW(PAGE_FAULTS_MIN, "minor-faults"),
      SW(PAGE_FAULTS_MAJ, "major-faults"),
      SW(ALIGNMENT_FAULTS, "alignment-faults"),
      SW(EMULATION_FAULTS, "emulation-faults"),
      SW(DUMMY, "dummy"),
      HW(CPU_CYCLES, "cycles"),
      HW(INSTRUCTIONS, "instructions"),
      HW(CACHE_REFERENCES, "cache-references"),
      HW(CACHE_MISSES, "cache-misses"),
      HW(BRANCH_INSTRUCTIONS, "branches"),
      HW(BRANCH_MISSES, "branch-misses"),
      HW(BUS_CYCLES, "bus-cycles"),
      HW(STALLED_CYCLES_FRONTEND, "stalled-cycles-frontend"),
      HW(STALLED_CYCLES_BACKEND, "stalled-cycles-backend"),
      HW(REF_CPU_CYCLES, "ref-cycles"),
  };
  return counters[(unsigned)counter <= LAST_COUNTER ? counter : 0];
}
