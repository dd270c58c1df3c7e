#include "src/profiling/memory/target.h"

#include <errno.h>
#include <fcntl.h>

#include "src/base/clock.h"
#include "src/profiling/memory/carried_library.h"
#include "src/profiling/process/process.h"
#include "src/profiling/runtimes/runtimes.h"

enum {
  MAX_ENTRIES_OUT = 1000 * 1000,  // A free has no job, so the queue's own limit does not cover it.
  MAX_REGION_PIECES = 4 * 1000 * 1000,
  ASK_EVERY_MS = 20,
  RESTS_PER_MEASURE = 20,
};

bool heap_feed_add(struct unwind_feed *feed, struct heap_entry entry) {
  struct heap_entry *room = unwind_queue_add_entry(feed, sizeof entry);
  if (room) *room = entry;
  return room;
}

// Root may have become anybody. Any other change of user means that the pid is a stranger's now.
static int read_owner(struct heap_target *target, struct unwind_feed *feed,
                      struct space_owner *owner) {
  int failure = target->process ? proc_read_owner(&target->proc, target->pid, owner) : ESRCH;
  if (failure) return failure == ENOENT ? ESRCH : failure;
  if (target->process->uid && target->process->uid != owner->uid) return ESRCH;
  owner->root = proc_hold_root(&target->proc, &feed->queue->held_files, target->pid);
  return 0;
}

int heap_target_attach(struct heap_target *target, struct unwind_feed *feed,
                       uint64_t started_at_ns) {
  struct space_owner owner = {process_next_serial(), started_at_ns, .pid = target->pid};
  target->space = address_space_create();
  int failure = target->space ? read_owner(target, feed, &owner) : ENOMEM;
  if (!failure && !address_space_set_owner(&target->space, &owner)) failure = ENOMEM;
  held_file_release(owner.root);
  return failure;
}

// The process may have changed its root or given up its rights meanwhile.
static void start_mappings(struct heap_target *target, struct unwind_feed *feed) {
  struct space_owner owner = target->space->owner;
  struct address_space *space = address_space_create();
  owner.root = NULL;
  bool is_current = !read_owner(target, feed, &owner) && owner.root;
  if (space && address_space_set_owner(&space, is_current ? &owner : &target->space->owner)) {
    address_space_release(target->previous_space);
    target->previous_space = target->space;
    target->space = space;
  } else {
    address_space_release(space);
    address_space_unmap(&target->space, 0, UINT64_MAX);
  }
  held_file_release(owner.root);
  target->mapping_reads++;
}

struct mapping_context {
  struct heap_target *target;
  struct unwind_feed *feed;
  uint64_t time_ns;
};

// Each reading of the mappings finds the same held file.
static void hold_memory(struct heap_target *target, struct held_files *files,
                        struct mapped_file *file) {
  uint32_t id = runtimes_guess_from_path(file->path);
  if (runtimes[id]->allocator.name) target->unseen.allocator = &runtimes[id]->allocator;
  if (!runtimes[id]->reads_memory_later) return;
  uint64_t key = hash_mix(target->space->owner.serial);
  file->memory_runtime = id;
  file->memory =
      held_files_find(files, key)
          ?: held_files_add(files, key, proc_file_open(&target->proc, target->pid, "mem", O_RDONLY),
                            -1);
}

static void add_mapping(void *untyped, const struct mapping_report *given) {
  const struct mapping_context *context = untyped;
  struct heap_target *target = context->target;
  struct mapping_report report = *given;
  carried_library_stand_in(&report);
  if (!address_space_map(&target->space, &report, process_next_serial(), context->time_ns)) return;
  const struct mapping *mapping = address_space_find(target->space, report.start);
  struct held_files *files = &context->feed->queue->held_files;
  if (!mapping->file) return;
  mapping->file->pin = carried_library_hold(files, mapping->file);
  mapping->file->was_pinned = mapping->file->pin || target->process;
  if (mapping->file->pin || !target->process) return;
  mapping->file->pin = proc_hold_mapped_file(&target->proc, files, target->pid, mapping);
  hold_memory(target, files, mapping->file);
}

static void read_mappings(struct heap_target *target, struct unwind_feed *feed,
                          const struct heap_record *record, const uint8_t *body) {
  struct mapping_context context = {target, feed, MIN(record->value, clock_ns(CLOCK_REALTIME))};
  if (record->kind != HEAP_MAPPING) {
    start_mappings(target, feed);
    if (record->kind == HEAP_MAPPINGS_UNKNOWN && target->process)
      proc_read_mappings(&target->proc, target->pid, add_mapping, &context);
    return;
  }
  char line[HEAP_MAX_LINE_BYTES];
  *(char *)mempcpy(line, body, record->body_bytes) = '\0';
  struct mapping_report report;
  if (!proc_parse_mapping(line, &report)) return;
  report.identity.claimant_plus_one = target->space->owner.uid + UINT64_C(1);
  add_mapping(&context, &report);
}

static bool add_allocation(struct heap_target *target, struct unwind_feed *feed,
                           const struct heap_record *record, const uint8_t *body) {
  const uint8_t *stack = body + HEAP_REGISTER_COUNT * sizeof(uint64_t);
  struct sample sample = {.pid = target->pid, .is_copy_full = record->is_copy_full};
  cpu_read_perf_registers(body, &sample.registers);
  sample.registers.valid = cpu.callee_saved | REGISTER_BIT(REGISTER_PC) |
                           REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(cpu.return_slot);
  sample.stack = (struct stack_copy){stack, sample.registers.values[REGISTER_SP],
                                     .size = body + record->body_bytes - stack};
  sample.runtime_copy = (struct runtime_copy){target->runtime, target->runtime_copy.size,
                                              .bytes = target->runtime_copy.data};
  sample.copies_runtimes = true;
  if (!unwind_queue_add_sample(feed, &sample, target->space, UNWIND_BY_CFI, STACK_WHOLE))
    return false;
  buffer_clear(&target->runtime_copy);
  target->runtime = RUNTIME_NONE;
  struct heap_region region = target->next_region;
  uint64_t size = region.start < region.end ? HEAP_SIZE_OF_REGION : MIN(record->value, INT64_MAX);
  if (target->regions.count < MAX_REGION_PIECES)
    region_map_add(&target->regions, region, record->sequence);
  target->next_region = (struct heap_region){0};
  return heap_feed_add(
      feed, (struct heap_entry){HEAP_ENTRY_ALLOCATION, target, record->sequence, .size = size,
                                .thinning = MIN(record->thinning, HEAP_MOST_THINNING)});
}

static void take_region(struct heap_target *target, const struct heap_record *record,
                        const uint8_t *body) {
  struct heap_region region;
  memcpy(&region, body, sizeof region);
  if (record->kind == HEAP_REGION_MAPPED) target->next_region = region;
  if (record->kind == HEAP_REGION_UNMAPPED) region_map_remove(&target->regions, region);
  if (record->kind == HEAP_REGION_MOVED) region_map_move(&target->regions, region, record->value);
  if (record->kind == HEAP_REGION_MEASURED)
    region_map_set_resident(&target->regions, region, record->value);
}

static void queue_region_changes(struct heap_target *target, struct unwind_feed *feed) {
  bool has_room = !target->regions.is_out_of_memory && target->regions.count < MAX_REGION_PIECES;
  VECTOR_EACH (change, &target->regions.changes) {
    struct heap_entry entry = {HEAP_ENTRY_RESIZE, target, change->sequence, .size = change->bytes};
    has_room &= heap_feed_add(feed, entry);
    entry.kind = HEAP_ENTRY_FREE;
    has_room &= !change->is_gone || heap_feed_add(feed, entry);
  }
  target->regions.changes.count = 0;
  if (!has_room && !target->ending) heap_target_end(target, ENDED_BY_LIMIT);
}

static bool take_record(struct heap_target *target, struct unwind_feed *feed,
                        const struct heap_record *record, const uint8_t *body) {
  if (feed->entry_bytes >= MAX_ENTRIES_OUT * sizeof(struct heap_entry)) return false;
  if (record->kind == HEAP_ALLOCATION) return add_allocation(target, feed, record, body);
  if (record->kind == HEAP_FREE || record->kind == HEAP_TEMPORARY_FREE)
    return heap_feed_add(feed,
                         (struct heap_entry){HEAP_ENTRY_FREE, target, .sequence = record->value,
                                             .is_temporary = record->kind == HEAP_TEMPORARY_FREE});
  if (record->kind == HEAP_RUNTIME_COPY) {
    target->runtime = record->value;
    buffer_clear(&target->runtime_copy);
    buffer_append(&target->runtime_copy, body, record->body_bytes);
  } else if (record->kind >= HEAP_REGION_MAPPED) {
    take_region(target, record, body);
  } else if (record->kind != HEAP_PADDING) {
    read_mappings(target, feed, record, body);
  }
  return true;
}

void heap_target_end(struct heap_target *target, enum heap_ending ending) {
  if (target->ending) {
    if (target->ending < ENDED_BY_OVERRUN && ending >= ENDED_BY_OVERRUN) target->ending = ending;
    return;
  }
  channel_deactivate(&target->channel);
  target->ending = channel_failure(&target->channel) ?: ending;
  target->ended_at_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
  ring_reader_begin_pass(&target->channel.reader);
}

bool heap_target_read(struct heap_target *target, struct unwind_feed *feed) {
  struct ring_reader *reader = &target->channel.reader;
  if (channel_failure(&target->channel)) heap_target_end(target, NOT_ENDED);
  uint32_t request = reader->control->wants_measure;
  target->known_region_changes = reader->control->region_changes;
  if (!target->ending) ring_reader_begin_pass(reader);
  struct heap_record record;
  const uint8_t *body;
  while ((body = ring_reader_peek(reader, &record)) && take_record(target, feed, &record, body)) {
    ring_reader_advance(reader, &record);
    if (UNLIKELY(target->regions.changes.count)) queue_region_changes(target, feed);
  }
  if (reader->is_corrupted) heap_target_end(target, ENDED_BY_CORRUPTION);
  if (!target->ending) ring_reader_end_pass(reader);
  if (!body && request != reader->control->measured) {
    heap_target_measure(target, feed, true);
    reader->control->measured = request;
    heap_futex_wake(&reader->control->measured);
  }
  return !body;
}

// Our ring is no part of the program's growth.
void heap_target_measure(struct heap_target *target, struct unwind_feed *feed, bool is_last) {
  const struct ring_reader *reader = &target->channel.reader;
  uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
  if (target->ending || (!is_last && start_ns < target->may_measure_at_ns)) return;
  residence_measure_regions(&target->proc, target->pid, &target->regions,
                            &reader->control->region_changes, target->known_region_changes);
  queue_region_changes(target, feed);
  struct residence now = residence_of_process(&target->proc, target->pid);
  now.own_bytes -= MIN(MIN(reader->head, reader->ring_bytes), now.own_bytes);
  if (now.own_bytes) {
    unseen_memory_take(&target->unseen, now);
    heap_feed_add(feed, (struct heap_entry){HEAP_ENTRY_MEASURE, target, .size = now.own_bytes});
  }
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC);
  target->may_measure_at_ns = end_ns + RESTS_PER_MEASURE * (end_ns - start_ns);
}

void heap_target_ask_for_mappings(struct heap_target *target, uint64_t now_ms) {
  if (target->ending || now_ms - target->asked_at_ms < ASK_EVERY_MS) return;
  target->asked_at_ms = now_ms;
  target->channel.reader.control->wants_mappings = true;
}

void heap_target_detach(struct heap_target *target) {
  if (target->process) target->process->target = NULL;
  target->process = NULL;
  channel_deinit(&target->channel);
}

void heap_target_destroy(struct heap_target *target) {
  heap_target_detach(target);
  address_space_release(target->space);
  address_space_release(target->previous_space);
  heap_usage_deinit(&target->usage);
  region_map_deinit(&target->regions);
  buffer_deinit(&target->name_packet);
  buffer_deinit(&target->runtime_copy);
  free(target);
}
