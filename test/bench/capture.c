#include "test/bench/capture.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/process/process.h"
#include "src/profiling/unwind/cpu.h"

void give_up(const char *what) {
  log_line("cannot %s: %s", what, strerror(errno));
  exit(EXIT_FAILURE);
}

static void take_samples(struct capture *capture, struct ring *ring,
                         const struct record_layout *layout) {
  static _Alignas(8) uint8_t scratch[MAX_RECORD_BYTES];
  while (ring->position < ring_head(ring)) {
    const struct perf_event_header *header = ring_record(ring, ring->position, scratch);
    struct sample_record record;
    if (header->type == PERF_RECORD_SAMPLE && records_parse_sample(header, layout, &record) &&
        record.stack_bytes) {
      struct stack_sample sample = {.is_copy_full = record.is_stack_full};
      cpu_read_perf_registers(record.registers, &sample.registers);
      uint8_t *copy = malloc(record.stack_bytes);
      require(copy, "hold a sample");
      sample.stack = (struct stack_copy){memcpy(copy, record.stack, record.stack_bytes),
                                         sample.registers.values[REGISTER_SP], record.stack_bytes};
      require(VECTOR_PUSH(&capture->samples, sample), "hold a sample");
    }
    ring->position += header->size;
    ring_release(ring);
  }
}

static void add_mapping(void *space, const struct mapping_report *report) {
  address_space_map(space, report, process_next_serial(), clock_ns(CLOCK_REALTIME));
}

void capture_init(struct capture *capture, char **command, unsigned seconds) {
  *capture = (struct capture){fork(), .space = address_space_create()};
  require(capture->pid >= 0 && capture->space, "fork");
  if (!capture->pid) {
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
  AUTO_CLOSE int fd = kernel_open_event(&attr, capture->pid, -1, -1);
  struct ring ring;
  require(fd >= 0 && ring_map(&ring, fd, 32 * MIB), "sample the command");
  for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + seconds * NS_PER_S;
       clock_ns(CLOCK_MONOTONIC) < end_ns; usleep(5000)) {
    take_samples(capture, &ring, &layout);
  }
  ring_unmap(&ring);
  kill(capture->pid, SIGSTOP);
  require(capture->samples.count && proc_read_mappings(capture->pid, add_mapping, &capture->space),
          "read the command's mappings");
  capture->space->owner.pid = capture->pid;
  VECTOR_EACH (sample, &capture->samples) sample->space = capture->space;
}

void capture_deinit(struct capture *capture) {
  kill(capture->pid, SIGKILL);
  waitpid(capture->pid, NULL, 0);
  VECTOR_EACH (sample, &capture->samples) free((void *)sample->stack.bytes);
  VECTOR_FREE(&capture->samples);
  address_space_release(capture->space);
}
