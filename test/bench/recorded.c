#include "test/bench/recorded.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/perf/event_attrs.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/process/process.h"

void give_up(const char *what) {
  log_line("cannot %s: %s", what, strerror(errno));
  exit(EXIT_FAILURE);
}

static void take_samples(struct recorded *recorded, struct ring *ring,
                         const struct record_layout *layout) {
  static _Alignas(8) uint8_t scratch[MAX_RECORD_BYTES];
  while (ring->position < ring_head(ring)) {
    const struct perf_event_header *header = ring_record(ring, ring->position, scratch);
    struct sample_record record;
    if (header->type == PERF_RECORD_SAMPLE && records_parse_sample(header, layout, &record) &&
        record.sample.stack.size) {
      struct stack_sample sample = {NULL, record.sample.registers, record.sample.stack,
                                    record.sample.is_copy_full, record.sample.is_32_bit};
      uint8_t *copy = malloc(sample.stack.size);
      require(copy, "hold a sample");
      sample.stack.bytes = memcpy(copy, sample.stack.bytes, sample.stack.size);
      require(VECTOR_PUSH(&recorded->samples, sample), "hold a sample");
    }
    ring->position += header->size;
    ring_release(ring);
  }
}

static void add_mapping(void *space, const struct mapping_report *report) {
  address_space_map(space, report, process_next_serial(), clock_ns(CLOCK_REALTIME));
}

void recorded_init(struct recorded *recorded, char **command, unsigned seconds) {
  *recorded = (struct recorded){fork(), .space = address_space_create()};
  require(recorded->pid >= 0 && recorded->space, "fork");
  if (!recorded->pid) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(command[0], command);
    require(false, "run the command");
  }
  usleep(200 * 1000);
  struct record_layout layout = {BASE_SAMPLE_TYPE | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                 0};
  struct perf_event_attr attr = {.size = sizeof attr,
                                 .type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_CPU_CLOCK,
                                 .sample_period = 100 * 1000,
                                 .sample_type = layout.sample_type,
                                 .sample_regs_user = cpu.perf_registers,
                                 .sample_stack_user = MAX_STACK_BYTES};
  AUTO_CLOSE int fd = kernel_open_event(&attr, recorded->pid, -1, -1);
  struct ring ring;
  require(fd >= 0 && ring_map(&ring, fd, 32 * MIB), "sample the command");
  for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + seconds * NS_PER_S;
       clock_ns(CLOCK_MONOTONIC) < end_ns; usleep(5000)) {
    take_samples(recorded, &ring, &layout);
  }
  ring_unmap(&ring);
  kill(recorded->pid, SIGSTOP);
  require(recorded->samples.count &&
              proc_read_mappings(&(struct proc){0}, recorded->pid, add_mapping, &recorded->space),
          "read the command's mappings");
  recorded->space->owner.pid = recorded->pid;
  VECTOR_EACH (sample, &recorded->samples) sample->space = recorded->space;
}

void recorded_deinit(struct recorded *recorded) {
  kill(recorded->pid, SIGKILL);
  waitpid(recorded->pid, NULL, 0);
  VECTOR_EACH (sample, &recorded->samples) free((void *)sample->stack.bytes);
  VECTOR_FREE(&recorded->samples);
  address_space_release(recorded->space);
}
