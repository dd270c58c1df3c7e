#include "src/profiling/capture/perf/records.h"

#include "src/profiling/arch/cpu.h"

bool records_take_group(struct cursor *in, const struct record_layout *layout,
                        struct group_reading *group) {
  group->count = cursor_u64(in);
  group->enabled_ns = cursor_u64(in);
  group->running_ns = cursor_u64(in);
  group->stride = layout->read_format & PERF_FORMAT_LOST ? 2 : 1;
  group->words = cursor_take_array(in, group->count, group->stride * sizeof(uint64_t));
  return !in->failed && group->count;
}

// Each part of a chain begins with a word that names its context.
static void take_chain(struct cursor *in, struct sample *sample) {
  uint64_t count = cursor_u64(in);
  const uint64_t *words = cursor_take_array(in, count, sizeof *words);
  struct address_list *part = NULL;
  for (uint64_t i = 0; words && i < count; i++) {
    if (words[i] < (uint64_t)PERF_CONTEXT_MAX) {
      if (part) part->count++;
      continue;
    }
    part = words[i] == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel_chain
           : words[i] == (uint64_t)PERF_CONTEXT_USER ? &sample->user_chain
                                                     : NULL;
    if (part) *part = (struct address_list){words + i + 1, 0};
  }
}

static void take_raw(struct cursor *in, struct sample_record *record) {
  record->raw = *in;
  cursor_take(in, roundup(cursor_u32(in) + (size_t)4, 8) - 4);
  record->raw.left -= in->left;
}

static void take_stack(struct cursor *in, struct sample *sample) {
  uint64_t allowance = cursor_u64(in);
  if (!allowance) return;
  sample->stack.bytes = cursor_take(in, allowance);
  sample->stack.start = sample->registers.values[REGISTER_SP];
  sample->stack.size = cursor_u64(in);
  sample->is_copy_full = sample->stack.size == allowance;
  in->failed |= sample->stack.size > allowance;
}

bool records_parse_sample(const struct perf_event_header *header,
                          const struct record_layout *layout, struct sample_record *record) {
  struct cursor in = cursor_at(header, header->size, sizeof *header);
  uint64_t type = layout->sample_type;
  struct sample *sample = &record->sample;
  *record = (struct sample_record){.sample.cpu_mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK};
  if (sample->cpu_mode > CPU_MODE_LAST) sample->cpu_mode = CPU_MODE_UNKNOWN;
  sample->pid = (int32_t)cursor_u32(&in);
  sample->tid = (int32_t)cursor_u32(&in);
  sample->time_ns = cursor_u64(&in);
  if (type & PERF_SAMPLE_ID) record->event_id = cursor_u64(&in);
  if (type & PERF_SAMPLE_PERIOD) record->period = cursor_u64(&in);
  if (type & PERF_SAMPLE_READ) records_take_group(&in, layout, &record->group);
  if (type & PERF_SAMPLE_CALLCHAIN) take_chain(&in, sample);
  if (type & PERF_SAMPLE_RAW) take_raw(&in, record);
  uint64_t abi = type & PERF_SAMPLE_REGS_USER ? cursor_u64(&in) : 0;
  const void *registers = abi ? cursor_take_array(&in, cpu.perf_register_count, sizeof abi) : NULL;
  if (registers) cpu_read_perf_registers(registers, &sample->registers);
  sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
  if (type & PERF_SAMPLE_STACK_USER) take_stack(&in, sample);
  if (type & PERF_SAMPLE_CGROUP) sample->cgroup_id = cursor_u64(&in);
  return !in.failed;
}

static void take_mapping(struct cursor *in, struct mapping_report *mapping) {
  mapping->start = cursor_u64(in);
  mapping->end = mapping->start + cursor_u64(in);
  mapping->offset = cursor_u64(in);
  mapping->identity.major = cursor_u32(in);
  mapping->identity.minor = cursor_u32(in);
  mapping->identity.inode = cursor_u64(in);
  mapping->identity.generation = cursor_u64(in);
  cursor_take(in, 8);  // The protection and the flags.
  mapping->path = cursor_string(in);
  in->failed |= mapping->end <= mapping->start;
}

static void take_kernel_code(struct cursor *in, struct side_record *record) {
  record->code_start = cursor_u64(in);
  record->code_size = cursor_u32(in);
  cursor_u16(in);
  bool is_gone = cursor_u16(in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
  record->code_name = is_gone ? "" : cursor_string(in);
}

// False if the record tells of no change to a task.
static bool take_change(struct cursor *in, const struct perf_event_header *header,
                        struct task_change *change) {
  uint32_t type = header->type;
  if (type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE) {
    change->kind = header->misc & PERF_RECORD_MISC_SWITCH_OUT ? TASK_PREEMPTED : TASK_RESUMED;
    return change->kind == TASK_RESUMED || (header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
  }
  bool has_parent = type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT;
  if (!has_parent && type != PERF_RECORD_COMM && type != PERF_RECORD_MMAP2) return false;
  change->pid = (int32_t)cursor_u32(in);
  if (has_parent) change->parent_pid = (int32_t)cursor_u32(in);
  change->tid = (int32_t)cursor_u32(in);
  if (has_parent) {
    change->kind = type == PERF_RECORD_FORK ? TASK_FORKED : TASK_EXITED;
    change->parent_tid = (int32_t)cursor_u32(in);
  } else if (type == PERF_RECORD_COMM) {
    change->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? TASK_RAN_EXEC : TASK_RENAMED;
    change->name = cursor_string(in);
  } else {
    change->kind = TASK_MAPPED_CODE;
    take_mapping(in, &change->mapping);
  }
  return true;
}

bool records_parse_side(const struct perf_event_header *header, const struct record_layout *layout,
                        struct side_record *record) {
  size_t trailer_bytes = 16 + records_id_bytes(layout);
  if (header->size < sizeof *header + trailer_bytes) return false;
  struct cursor in = cursor_at(header, header->size - trailer_bytes, sizeof *header);
  struct cursor trailer = cursor_at(header, header->size, header->size - trailer_bytes);
  *record = (struct side_record){0};
  record->change.pid = (int32_t)cursor_u32(&trailer);
  record->change.tid = (int32_t)cursor_u32(&trailer);
  record->change.time_ns = cursor_u64(&trailer);
  record->is_change = take_change(&in, header, &record->change);
  if (header->type == PERF_RECORD_LOST && cursor_take(&in, 8)) record->lost = cursor_u64(&in);
  if (header->type == PERF_RECORD_KSYMBOL) take_kernel_code(&in, record);
  return !in.failed;
}
