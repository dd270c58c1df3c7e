#include "src/profiling/common/interned_output.h"

#include "src/tracing/wire_reader.h"
#include "test/unit/memory_writer.h"
#include "test/unit/unit.h"

enum { SLOTS = 40, MAX_IID = 20000 };

// What a reader of the sequence knows. A frame stands for its address, and a stack for a hash.
struct reader {
  uint64_t names[MAX_IID];
  uint64_t frames[MAX_IID];
  uint64_t stacks[MAX_IID];
  bool has_mapping;
  bool expects_loss;
};

static void read_packet(struct reader *reader, struct cursor bytes) {
  AUTO_MESSAGE Pb__TracePacket *packet = pb__trace_packet__unpack(NULL, bytes.left, bytes.at);
  assert_present(packet);
  assert_int_equal(packet->has_previous_packet_dropped, reader->expects_loss);
  assert_true(!reader->expects_loss || packet->sequence_flags == PB__SEQUENCE_FLAG__STATE_CLEARED);
  if (packet->sequence_flags == PB__SEQUENCE_FLAG__STATE_CLEARED) memset(reader, 0, sizeof *reader);
  const Pb__InternedData *data = packet->interned_data;
  if (!data) return;
  reader->has_mapping |= data->n_mappings > 0;
  for (size_t i = 0; i < data->n_function_names; i++)
    reader->names[data->function_names[i]->iid] = data->function_names[i]->text.data[0];
  for (size_t i = 0; i < data->n_frames; i++) {
    const Pb__Frame *frame = data->frames[i];
    assert_true(reader->has_mapping && !reader->frames[frame->iid]);
    assert_int_equal(reader->names[frame->function_name_iid], 'a' + frame->rel_pc % 26);
    reader->frames[frame->iid] = frame->rel_pc;
  }
  for (size_t i = 0; i < data->n_callstacks; i++) {
    uint64_t *hash = &reader->stacks[data->callstacks[i]->iid];
    assert_int_equal(*hash, 0);
    for (size_t j = 0; j < data->callstacks[i]->n_frame_iids; j++)
      *hash = hash_mix(*hash + reader->frames[data->callstacks[i]->frame_iids[j]]);
  }
}

struct world {
  struct frame_table table;
  struct definition_writer definitions;
  uint32_t module;
  uint32_t locations[SLOTS];
  uint64_t addresses[SLOTS];
};

// As when a module is evicted, the old location's id is soon used for another.
static void replace_location(struct world *world, size_t slot, uint64_t address) {
  AUTO_BUFFER struct buffer definitions = {0};
  definitions_retire(&world->definitions, world->locations[slot]);
  definitions_begin(&world->definitions, &definitions);
  if (!world->module)
    world->module =
        definitions_add_module(&world->definitions, "/a", &(struct module_definition){0});
  uint32_t name =
      definitions_add_name(&world->definitions, (char[]){(char)('a' + address % 26), 0});
  world->locations[slot] = definitions_add_location(
      &world->definitions, (struct location_definition){world->module, name, .address = address});
  world->addresses[slot] = address;
  definitions_retire(&world->definitions, name);
  frame_table_apply_definitions(&world->table, &definitions);
}

TEST(a_reader_gets_each_stack_through_drops_restarts_and_evictions) {
  static struct reader reader;
  struct world world = {0};
  struct memory_writer memory = MEMORY_WRITER;
  struct interned_output output = {&memory.writer, &world.table, .restart_bytes = 8000};
  uint64_t seed = 5;
  for (size_t slot = 0; slot < SLOTS; slot++) replace_location(&world, slot, slot + 1);
  for (uint64_t step = 0; step < 6000; step++) {
    if (!random_below(&seed, 10)) replace_location(&world, random_below(&seed, SLOTS), 100 + step);
    if (step == 4000) interned_output_clear(&output);
    memory.is_full = !random_below(&seed, 300);
    uint32_t frames[60], depth = 1 + random_below(&seed, step % 2 ? 2 : COUNT_OF(frames)), iid = 0;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < depth; i++) {
      uint32_t slot = random_below(&seed, SLOTS);
      frames[i] = frame_table_at(&world.table, world.locations[slot]);
      hash = hash_mix(hash + world.addresses[slot]);
    }
    if (interned_output_begin(&output, step)) iid = interned_output_stack(&output, frames, depth);
    assert_int_equal(iid && interned_output_end(&output), !memory.is_full);
    WIRE_EACH (packet, cursor_over(memory.trace.data, memory.trace.size))
      read_packet(&reader, packet.bytes);
    buffer_clear(&memory.trace);
    reader.expects_loss |= memory.is_full;
    assert_true(memory.is_full || (iid < MAX_IID && reader.stacks[iid] == hash));
  }
  assert_true(output.dropped > 5 && output.restarts > output.dropped + 5);
  interned_output_deinit(&output);
  assert_in_range(world.table.frames.count, 1, SLOTS);
  frame_table_deinit(&world.table);
  definition_writer_deinit(&world.definitions);
  buffer_deinit(&memory.trace);
}
