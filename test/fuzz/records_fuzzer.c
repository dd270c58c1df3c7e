// Records in two rings, through the merge into a process table.
#include "src/profiling/capture/perf/merge.h"
#include "src/profiling/capture/perf/records.h"
#include "src/profiling/process/process_table.h"
#include "src/profiling/unwind/cpu.h"
#include "test/fuzz/fuzzer.h"

enum { RING_BYTES = 4096 };

// Above any real one, so that no process is touched.
static pid_t unreal(int32_t id) { return 1 << 30 | (id & 7); }

static void look_ahead(struct process_context *context UNUSED,
                       struct future_visitor *visitor UNUSED) {}

static void apply(struct process_table *table, const struct perf_event_header *header,
                  const struct record_layout *layout) {
  struct sample_record sample;
  struct side_record side;
  if (header->type == PERF_RECORD_SAMPLE) {
    if (!records_parse_sample(header, layout, &sample)) return;
    if (sample.registers) cpu_read_perf_registers(sample.registers, &(struct registers){0});
    if (sample.stack) hash_bytes(sample.stack, sample.stack_bytes);
    process_table_for_sample(table, unreal(sample.pid), unreal(sample.tid), sample.cgroup_id,
                             header->misc & 1);
  } else if (records_parse_side(header, &side)) {
    pid_t pid = unreal(side.pid), tid = unreal(side.tid);
    if (header->type == PERF_RECORD_FORK)
      process_table_on_fork(table, pid, tid, unreal(side.parent_pid), unreal(side.parent_tid),
                            side.time_ns);
    if (header->type == PERF_RECORD_EXIT) process_table_on_exit(table, pid, tid, side.time_ns);
    if (header->type == PERF_RECORD_MMAP2)
      process_table_on_map(table, pid, tid, &side.mapping, side.time_ns);
    if (header->type == PERF_RECORD_COMM && header->misc)
      process_table_on_exec(table, pid, side.name, side.time_ns);
    if (header->type == PERF_RECORD_COMM && !header->misc)
      process_table_on_rename(table, pid, tid, side.name);
    if (header->type == PERF_RECORD_LOST) process_table_on_loss(table);
  }
}

// The kernel frames its records rightly, whatever is in them. The ring starts near its end.
static void fill(struct ring *ring, struct cursor *in) {
  uint64_t head = ring->position = RING_BYTES - 64;
  for (struct cursor body;
       (body = fuzz_part(in)).left > 8 && head - ring->position + body.left < RING_BYTES;) {
    struct perf_event_header header = {body.at[0], body.at[1], body.left & ~7};
    for (size_t i = 0; i < header.size; i += 8, head += 8)
      memcpy((void *)ring_at(ring, head), i ? body.at + i : (void *)&header, 8);
  }
  ring->control->data_head = head;
}

FUZZ() {
  static uint64_t data[2][RING_BYTES / 8], scratch[MAX_RECORD_BYTES / 8];
  struct record_layout layout = {cursor_u32(&in), cursor_u8(&in)};
  struct perf_event_mmap_page controls[2];
  struct merge_source sources[2];
  struct merge merge = {0};
  for (size_t i = 0; i < 2; i++) {
    sources[i] =
        (struct merge_source){.ring = {&controls[i], (uint8_t *)data[i], .size = RING_BYTES}};
    fill(&sources[i].ring, &in);
    merge_add(&merge, &sources[i]);
  }
  struct scope scope = {.target_cmdlines = {(char *[]){"a*"}, 1},
                        .ancestors = {(int32_t[]){unreal(1)}, 1}};
  struct held_files files;
  struct process_table table;
  held_files_init(&files);
  process_table_init(
      &table, (struct process_context){&scope, &files, true, false, .look_ahead = look_ahead});
  merge_begin(&merge, UINT64_MAX);
  for (struct merge_source *source; (source = merge_peek(&merge)); merge_advance(&merge)) {
    apply(&table, ring_record(&source->ring, source->ring.position, scratch), &layout);
  }
  process_table_deinit(&table);
  held_files_deinit(&files);
  merge_deinit(&merge);
}
