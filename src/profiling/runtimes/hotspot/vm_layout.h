// Where one HotSpot keeps what we read. It describes its own structs, in tables that its library
// exports for debuggers.
#pragma once

#include "src/profiling/runtimes/runtime.h"

enum { OLDEST_JAVA = 11, NEWEST_JAVA = 27 };

// A field of a struct. For a static one, the offset is its address.
struct vm_field {
  uint64_t offset;
  uint8_t bytes;  // Zero if this version has no such field.
};

struct vm_layout {
  struct vm_field major_version, java_heap, collections, thread_count;
  struct vm_field flags, flag_count, flag_name, flag_address, flag_state;
  struct vm_field code_heaps, array_length, array_data;
  struct vm_field heap_memory, heap_segment_map, heap_segment_shift, space_start, space_end;
  struct vm_field block_is_used;
  struct vm_field interpreter, queue_buffer, queue_end, codelet_size, codelet_description;
  struct vm_field call_stub_return;
  // A blob is a piece of generated code. Later versions have offsets for what were addresses.
  struct vm_field blob_name, blob_frame_words, blob_data_offset;
  struct vm_field blob_code, blob_code_offset, blob_safepoints, safepoint_count;
  // The fields of a blob that is a compiled method.
  struct vm_field method, compile_id, entry_bytecode, loop_entry, entry, entry_offset, stubs_offset;
  struct vm_field deoptimizer, deoptimizer_offset, handle_deoptimizer, handle_deoptimizer_offset;
  struct vm_field original_pc_offset, catcher_offset;
  struct vm_field places_offset, places_end_offset, scopes, scopes_offset, metadata_offset;
  struct vm_field immutable_data, mutable_data, relocation_bytes;
  struct vm_field place_pc, place_scope;
  struct vm_field method_body, body_pool, body_bytes, body_flags, body_code_bytes, body_name;
  struct vm_field pool_class, pool_source, class_source, class_name, class_flags;
  struct vm_field symbol_length, symbol_text;
  // Only for the list of threads.
  struct vm_field first_thread, thread_next, thread_list, list_length, list_items;
  struct vm_field thread_object, thread_system, system_id, thread_stack_end, thread_stack_bytes;
  struct vm_field thread_monitor, thread_owner_id, thread_locks, locks_top, locks_first;
  struct vm_field monitor_object, monitor_owner, monitor_stack_lock;
  struct vm_field object_base, object_shift, class_base, class_shift;
  struct vm_field colors, colors_bad, colors_shift;  // Of ZGC's pointers.
  struct vm_field class_super, class_pool, class_fields, class_field_count, class_field_stream;
  // The sizes of structs, as offsets:
  struct vm_field block_size, place_size, body_size, pool_size, class_size, flag_size;
};

// The exported variables that lead to the tables, and then a null.
extern const char *const vm_layout_variables[];

// False if the tables cannot be read, or lack a field that every version that we know has.
bool vm_layout_read(struct vm_layout *layout, const struct loaded_library *library);

// The number that Flight Recorder gives each class as it is loaded, whether or not it records. A
// class that is loaded again gets a new one.
struct vm_field vm_layout_class_serial(const struct vm_layout *layout);

// Zero for a field that this version does not have. For a static one, `object` is zero.
static inline uint64_t vm_read(struct remote_memory *memory, uint64_t object,
                               struct vm_field field) {
  return remote_memory_number(memory, object + field.offset, field.bytes);
}

// The VM's numbers of one to five bytes, which it uses for scopes and lines.
struct vm_numbers {
  struct remote_memory *memory;
  uint64_t address;
  uint32_t major_version;
};

uint32_t vm_numbers_next(struct vm_numbers *numbers);
