#include "src/tracing/event_names.h"

const char *event_names_of_counter(Pb__Counter counter) {
  static const char *const names[LAST_COUNTER + 1] = {
      [PB__COUNTER__SW_CPU_CLOCK] = "cpu-clock",
      [PB__COUNTER__SW_PAGE_FAULTS] = "page-faults",
      [PB__COUNTER__SW_TASK_CLOCK] = "task-clock",
      [PB__COUNTER__SW_CONTEXT_SWITCHES] = "context-switches",
      [PB__COUNTER__SW_CPU_MIGRATIONS] = "cpu-migrations",
      [PB__COUNTER__SW_PAGE_FAULTS_MIN] = "minor-faults",
      [PB__COUNTER__SW_PAGE_FAULTS_MAJ] = "major-faults",
      [PB__COUNTER__SW_ALIGNMENT_FAULTS] = "alignment-faults",
      [PB__COUNTER__SW_EMULATION_FAULTS] = "emulation-faults",
      [PB__COUNTER__SW_DUMMY] = "dummy",
      [PB__COUNTER__HW_CPU_CYCLES] = "cycles",
      [PB__COUNTER__HW_INSTRUCTIONS] = "instructions",
      [PB__COUNTER__HW_CACHE_REFERENCES] = "cache-references",
      [PB__COUNTER__HW_CACHE_MISSES] = "cache-misses",
      [PB__COUNTER__HW_BRANCH_INSTRUCTIONS] = "branches",
      [PB__COUNTER__HW_BRANCH_MISSES] = "branch-misses",
      [PB__COUNTER__HW_BUS_CYCLES] = "bus-cycles",
      [PB__COUNTER__HW_STALLED_CYCLES_FRONTEND] = "stalled-cycles-frontend",
      [PB__COUNTER__HW_STALLED_CYCLES_BACKEND] = "stalled-cycles-backend",
      [PB__COUNTER__HW_REF_CPU_CYCLES] = "ref-cycles",
  };
  return (unsigned)counter <= LAST_COUNTER ? names[counter] : NULL;
}
