#include "test/bench/stages.h"

#include "src/base/clock.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/perf/event_attrs.h"
#include "src/profiling/capture/perf/merge.h"
#include "src/profiling/common/interned_output.h"
#include "src/tracing/wire.h"

static uint64_t now_ns(void) { return clock_ns(CLOCK_THREAD_CPUTIME_ID); }

static void put(struct ring *ring, const void *bytes, size_t size, size_t room) {
  for (size_t done = 0; done < size; done += 8)
    memcpy((void *)ring_at(ring, ring->control->data_head + done), (const char *)bytes + done, 8);
  ring->control->data_head += room;
}

static void put_record(struct ring *ring, uint64_t time_ns, const struct stack_copy *stack) {
  size_t allowance = stack ? MAX_STACK_BYTES : 0,
         registers = cpu.perf_register_count * sizeof(uint64_t);
  uint64_t filled = stack ? stack->size & ~7 : 0;
  struct perf_event_header header = {PERF_RECORD_SAMPLE, 0,
                                     40 + registers + (stack ? allowance + 8 : 0)};
  put(ring, &header, 8, 8);
  put(ring, (uint64_t[]){1, time_ns, PERF_SAMPLE_REGS_ABI_64}, 24, 24 + registers);
  put(ring, &allowance, 8, 8);
  if (stack) put(ring, stack->bytes, filled, allowance);
  if (stack) put(ring, &filled, 8, 8);
}

static uint64_t time_pass(struct merge *merge) {
  static _Alignas(64) uint8_t scratch[MAX_RECORD_BYTES], copy[MAX_RECORD_BYTES];
  struct record_layout layout = {BASE_SAMPLE_TYPE | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                 0};
  uint64_t start_ns = now_ns();
  merge_begin(merge, UINT64_MAX);
  for (struct merge_source *source; (source = merge_peek(merge)); ring_release(&source->ring)) {
    struct sample_record record;
    require(records_parse_sample(ring_record(&source->ring, source->ring.position, scratch),
                                 &layout, &record),
            "parse a record");
    merge_advance(merge);
    if (record.sample.stack.size) memcpy(copy, record.sample.stack.bytes, record.sample.stack.size);
    __asm__ volatile("" ::"r"(copy) : "memory");
  }
  return now_ns() - start_ns;
}

double stages_read_rings(const struct recorded *recorded, size_t ring_count, bool with_stacks) {
  size_t ring_bytes = with_stacks ? 32 * MIB : 256 * KIB, each_pass = with_stacks ? 100 : 1000;
  AUTO_FREE struct merge_source *sources = calloc(ring_count, sizeof *sources);
  AUTO_FREE struct perf_event_mmap_page *controls = calloc(ring_count, sizeof *controls);
  AUTO_FREE uint8_t *data = calloc(ring_count, ring_bytes);
  struct merge merge = {0};
  require(sources && controls && data, "make rings");
  for (size_t i = 0; i < ring_count; i++) {
    sources[i].ring = (struct ring){&controls[i], data + i * ring_bytes, .size = ring_bytes};
    require(merge_add(&merge, &sources[i]), "make rings");
  }
  uint64_t total_ns = 0;
  for (size_t i = 0; i < recorded->samples.count; i++) {
    put_record(&sources[hash_mix(i) % ring_count].ring, i,
               with_stacks ? &recorded->samples.items[i].stack : NULL);
    if ((i + 1) % each_pass == 0 || i + 1 == recorded->samples.count) total_ns += time_pass(&merge);
  }
  merge_deinit(&merge);
  return (double)total_ns / (double)recorded->samples.count;
}

#define EACH_STACK(at, stacks)                       \
  for (const uint32_t *(at) = (stacks)->words.items; \
       (at) < (stacks)->words.items + (stacks)->words.count; (at) += 1 + *(at))

// About as often as interning restarts by default.
static bool is_restart_due(size_t *count) { return ++*count % 2000 == 0; }

double stages_intern(const struct stack_list *stacks) {
  struct stack_ids ids = {0};
  uint64_t start_ns = now_ns();
  size_t count = 0;
  EACH_STACK (at, stacks) {
    if (is_restart_due(&count)) stack_ids_deinit(&ids);
    stack_ids_add(&ids, at + 1, *at, &(bool){false});
  }
  uint64_t total_ns = now_ns() - start_ns;
  stack_ids_deinit(&ids);
  return (double)total_ns / (double)stacks->count;
}

static bool discard(struct trace_writer *writer UNUSED, const uint8_t *packet UNUSED,
                    size_t size UNUSED) {
  return true;
}

static void do_nothing(struct trace_writer *writer UNUSED) {}

struct trace_writer stages_discarding_writer(void) {
  return (struct trace_writer){discard, do_nothing, do_nothing, .may_wrap = false};
}

double stages_intern_and_encode(const struct stack_list *stacks, struct frame_table *frames) {
  struct trace_writer sink = stages_discarding_writer();
  struct interned_output output = {&sink, .table = frames};
  uint64_t start_ns = now_ns();
  size_t count = 0;
  EACH_STACK (at, stacks) {
    if (is_restart_due(&count)) interned_output_clear(&output);
    interned_output_begin(&output, 0);
    uint32_t iid = interned_output_stack(&output, at + 1, *at);
    wire_number(&output.packet, 8, start_ns);
    size_t start = wire_begin(&output.packet, 66);
    for (uint32_t field = 1; field <= 6; field++) wire_number(&output.packet, field, iid);
    wire_end(&output.packet, start);
    interned_output_end(&output);
  }
  uint64_t total_ns = now_ns() - start_ns;
  interned_output_deinit(&output);
  return (double)total_ns / (double)stacks->count;
}

double stages_encode_with_library(const struct stack_list *stacks) {
  static uint64_t iids[MAX_USER_FRAMES];
  struct stack_ids ids = {0};
  AUTO_BUFFER struct buffer out = {0};
  uint64_t start_ns = now_ns();
  size_t count = 0;
  EACH_STACK (at, stacks) {
    if (is_restart_due(&count)) stack_ids_deinit(&ids);
    bool is_new = false;
    Pb__Callstack stack = PB__CALLSTACK__INIT, *list = &stack;
    WIRE_SET(stack, iid, stack_ids_add(&ids, at + 1, *at, &is_new));
    for (stack.frame_iids = iids; is_new && stack.n_frame_iids < *at; stack.n_frame_iids++)
      iids[stack.n_frame_iids] = at[1 + stack.n_frame_iids];
    Pb__InternedData data = PB__INTERNED_DATA__INIT;
    data.callstacks = &list;
    data.n_callstacks = 1;
    Pb__PerfSample sample = PB__PERF_SAMPLE__INIT;
    sample.has_cpu = sample.has_pid = sample.has_tid = sample.has_cpu_mode =
        sample.has_timebase_count = true;
    WIRE_SET(sample, callstack_iid, stack.iid);
    Pb__TracePacket packet = PB__TRACE_PACKET__INIT;
    WIRE_SET(packet, timestamp, start_ns);
    packet.perf_sample = &sample;
    packet.interned_data = is_new ? &data : NULL;
    buffer_clear(&out);
    wire_pack(&out, &packet.base);
  }
  uint64_t total_ns = now_ns() - start_ns;
  stack_ids_deinit(&ids);
  return (double)total_ns / (double)stacks->count;
}
