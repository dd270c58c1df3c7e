#include "src/profiling/runtimes/hotspot/vm_layout.h"

#include <fnmatch.h>
#include <stdio.h>

enum { MAX_ENTRIES = 4096, MAX_NAME_BYTES = 64 };

#define NEEDED(member, type, name) \
  { offsetof(struct vm_layout, member), type, name, true }
#define OPTIONAL(member, type, name) \
  { offsetof(struct vm_layout, member), type, name, false }

const char *const vm_layout_variables[] = {"gHotSpotVMStructs",
                                           "gHotSpotVMStructEntryArrayStride",
                                           "gHotSpotVMStructEntryTypeNameOffset",
                                           "gHotSpotVMStructEntryFieldNameOffset",
                                           "gHotSpotVMStructEntryTypeStringOffset",
                                           "gHotSpotVMStructEntryIsStaticOffset",
                                           "gHotSpotVMStructEntryOffsetOffset",
                                           "gHotSpotVMStructEntryAddressOffset",
                                           "gHotSpotVMTypes",
                                           "gHotSpotVMTypeEntryArrayStride",
                                           "gHotSpotVMTypeEntryTypeNameOffset",
                                           "gHotSpotVMTypeEntrySizeOffset",
                                           NULL};

// "nmethod" and "JavaThread" also stand for the classes that they extend, among which fields have
// moved.
static const struct wanted {
  size_t member;
  const char *type;
  const char *name;  // Empty for the type's size.
  bool is_needed;
} wanted[] = {
    NEEDED(major_version, "Abstract_VM_Version", "_vm_major_version"),
    NEEDED(java_heap, "Universe", "_collectedHeap"),
    NEEDED(collections, "CollectedHeap", "_total_collections"),
    NEEDED(thread_count, "Threads", "_number_of_threads"),
    NEEDED(flags, "JVMFlag", "flags"),
    NEEDED(flag_count, "JVMFlag", "numFlags"),
    NEEDED(flag_name, "JVMFlag", "_name"),
    NEEDED(flag_address, "JVMFlag", "_addr"),
    NEEDED(flag_state, "JVMFlag", "_flags"),
    NEEDED(code_heaps, "CodeCache", "_heaps"),
    NEEDED(array_length, "GrowableArrayBase", "_len"),
    NEEDED(array_length, "GenericGrowableArray", "_len"),
    NEEDED(array_data, "GrowableArray<int>", "_data"),
    NEEDED(heap_memory, "CodeHeap", "_memory"),
    NEEDED(heap_segment_map, "CodeHeap", "_segmap"),
    NEEDED(heap_segment_shift, "CodeHeap", "_log2_segment_size"),
    NEEDED(space_start, "VirtualSpace", "_low_boundary"),
    NEEDED(space_end, "VirtualSpace", "_high_boundary"),
    NEEDED(block_is_used, "HeapBlock::Header", "_used"),
    NEEDED(interpreter, "AbstractInterpreter", "_code"),
    NEEDED(queue_buffer, "StubQueue", "_stub_buffer"),
    NEEDED(queue_end, "StubQueue", "_queue_end"),
    NEEDED(codelet_size, "InterpreterCodelet", "_size"),
    NEEDED(codelet_description, "InterpreterCodelet", "_description"),
    NEEDED(call_stub_return, "StubRoutines", "_call_stub_return_address"),
    NEEDED(blob_name, "nmethod", "_name"),
    NEEDED(blob_frame_words, "nmethod", "_frame_size"),
    NEEDED(blob_data_offset, "nmethod", "_data_offset"),
    OPTIONAL(blob_code, "nmethod", "_code_begin"),
    OPTIONAL(blob_code_offset, "nmethod", "_code_offset"),
    NEEDED(blob_safepoints, "nmethod", "_oop_maps"),
    NEEDED(safepoint_count, "ImmutableOopMapSet", "_count"),
    NEEDED(method, "nmethod", "_method"),
    NEEDED(compile_id, "nmethod", "_compile_id"),
    NEEDED(entry_bytecode, "nmethod", "_entry_bci"),
    NEEDED(loop_entry, "nmethod", "_osr_entry_point"),
    OPTIONAL(entry, "nmethod", "_verified_entry_point"),
    OPTIONAL(entry_offset, "nmethod", "_verified_entry_offset"),
    NEEDED(stubs_offset, "nmethod", "_stub_offset"),
    OPTIONAL(deoptimizer, "nmethod", "_deopt_handler_begin"),
    OPTIONAL(deoptimizer_offset, "nmethod", "_deopt_handler_offset"),
    OPTIONAL(deoptimizer_offset, "nmethod", "_deopt_handler_entry_offset"),
    OPTIONAL(handle_deoptimizer, "nmethod", "_deopt_mh_handler_begin"),
    OPTIONAL(handle_deoptimizer_offset, "nmethod", "_deopt_mh_handler_offset"),
    NEEDED(original_pc_offset, "nmethod", "_orig_pc_offset"),
    NEEDED(catcher_offset, "nmethod", "_exception_offset"),
    NEEDED(places_offset, "nmethod", "_scopes_pcs_offset"),
    OPTIONAL(places_end_offset, "nmethod", "_dependencies_offset"),
    OPTIONAL(scopes, "nmethod", "_scopes_data_begin"),
    OPTIONAL(scopes_offset, "nmethod", "_scopes_data_offset"),
    OPTIONAL(metadata_offset, "nmethod", "_metadata_offset"),
    OPTIONAL(immutable_data, "nmethod", "_immutable_data"),
    OPTIONAL(mutable_data, "nmethod", "_mutable_data"),
    OPTIONAL(relocation_bytes, "nmethod", "_relocation_size"),
    NEEDED(place_pc, "PcDesc", "_pc_offset"),
    NEEDED(place_scope, "PcDesc", "_scope_decode_offset"),
    NEEDED(method_body, "Method", "_constMethod"),
    NEEDED(body_pool, "ConstMethod", "_constants"),
    NEEDED(body_bytes, "ConstMethod", "_constMethod_size"),
    NEEDED(body_flags, "ConstMethod", "_flags"),
    NEEDED(body_flags, "ConstMethod", "_flags._flags"),
    NEEDED(body_code_bytes, "ConstMethod", "_code_size"),
    NEEDED(body_name, "ConstMethod", "_name_index"),
    NEEDED(pool_class, "ConstantPool", "_pool_holder"),
    OPTIONAL(pool_source, "ConstantPool", "_source_file_name_index"),
    OPTIONAL(class_source, "InstanceKlass", "_source_file_name_index"),
    NEEDED(class_name, "Klass", "_name"),
    OPTIONAL(class_flags, "Klass", "_access_flags"),
    NEEDED(symbol_length, "Symbol", "_length"),
    NEEDED(symbol_text, "Symbol", "_body"),
    OPTIONAL(first_thread, "Threads", "_thread_list"),
    OPTIONAL(thread_next, "JavaThread", "_next"),
    OPTIONAL(thread_list, "ThreadsSMRSupport", "_java_thread_list"),
    OPTIONAL(list_length, "ThreadsList", "_length"),
    OPTIONAL(list_items, "ThreadsList", "_threads"),
    OPTIONAL(thread_object, "JavaThread", "_threadObj"),
    OPTIONAL(thread_system, "JavaThread", "_osthread"),
    OPTIONAL(system_id, "OSThread", "_thread_id"),
    OPTIONAL(thread_stack_end, "JavaThread", "_stack_base"),
    OPTIONAL(thread_stack_bytes, "JavaThread", "_stack_size"),
    OPTIONAL(thread_monitor, "JavaThread", "_current_pending_monitor"),
    OPTIONAL(thread_owner_id, "JavaThread", "_monitor_owner_id"),
    OPTIONAL(thread_owner_id, "JavaThread", "_lock_id"),
    OPTIONAL(thread_locks, "JavaThread", "_lock_stack"),
    OPTIONAL(locks_top, "LockStack", "_top"),
    OPTIONAL(locks_first, "LockStack", "_base[0]"),
    OPTIONAL(monitor_object, "ObjectMonitor", "_object"),
    OPTIONAL(monitor_owner, "ObjectMonitor", "_owner"),
    OPTIONAL(monitor_stack_lock, "ObjectMonitor", "_stack_locker"),
    OPTIONAL(object_base, "Universe", "_narrow_oop._base"),
    OPTIONAL(object_base, "CompressedOops", "_narrow_oop._base"),
    OPTIONAL(object_base, "CompressedOops", "_base"),
    OPTIONAL(object_shift, "Universe", "_narrow_oop._shift"),
    OPTIONAL(object_shift, "CompressedOops", "_narrow_oop._shift"),
    OPTIONAL(object_shift, "CompressedOops", "_shift"),
    OPTIONAL(class_base, "Universe", "_narrow_klass._base"),
    OPTIONAL(class_base, "CompressedKlassPointers", "_narrow_klass._base"),
    OPTIONAL(class_base, "CompressedKlassPointers", "_base"),
    OPTIONAL(class_shift, "Universe", "_narrow_klass._shift"),
    OPTIONAL(class_shift, "CompressedKlassPointers", "_narrow_klass._shift"),
    OPTIONAL(class_shift, "CompressedKlassPointers", "_shift"),
    OPTIONAL(colors, "ZGlobalsForVMStructs", "_instance_p"),
    OPTIONAL(colors_bad, "ZGlobalsForVMStructs", "_ZAddressBadMask"),
    OPTIONAL(colors_bad, "ZGlobalsForVMStructs", "_ZPointerLoadBadMask"),
    OPTIONAL(colors_shift, "ZGlobalsForVMStructs", "_ZPointerLoadShift"),
    OPTIONAL(class_super, "Klass", "_super"),
    OPTIONAL(class_pool, "InstanceKlass", "_constants"),
    OPTIONAL(class_fields, "InstanceKlass", "_fields"),
    OPTIONAL(class_field_count, "InstanceKlass", "_java_fields_count"),
    OPTIONAL(class_field_stream, "InstanceKlass", "_fieldinfo_stream"),
    NEEDED(block_size, "HeapBlock", ""),
    NEEDED(place_size, "PcDesc", ""),
    NEEDED(body_size, "ConstMethod", ""),
    NEEDED(pool_size, "ConstantPool", ""),
    NEEDED(class_size, "Klass", ""),
    NEEDED(flag_size, "JVMFlag", ""),
};

static struct vm_field *field_of(struct vm_layout *layout, const struct wanted *field) {
  return (struct vm_field *)((char *)layout + field->member);
}

static uint8_t size_of_type(const char *type) {
  static const struct {
    const char *glob;
    uint8_t bytes;
  } sizes[] = {{"bool", 1},
               {"@(u2|*short|*int16_t)", 2},
               {"@(u4|*int|*int32_t|JVMFlag::Flags|pid_t|*thread_id_t)", 4}};
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    if (!fnmatch(sizes[i].glob, type, FNM_EXTMATCH)) return sizes[i].bytes;
  return 8;
}

// The exported variables also say where the fields of a table's entries are.
struct table {
  struct remote_memory *memory;
  const struct loaded_library *library;
  const char *kind;
};

static uint64_t read_variable(const struct table *table, const char *suffix) {
  char name[2 * MAX_NAME_BYTES];
  snprintf(name, sizeof name, "gHotSpotVM%s%s", table->kind, suffix);
  return remote_memory_number(table->memory, table->library->find_variable(table->library, name),
                              8);
}

static bool read_name(const struct table *table, uint64_t pointer, char *name) {
  uint64_t address = remote_memory_number(table->memory, pointer, 8);
  *name = '\0';
  if (address) remote_memory_string(table->memory, address, name, MAX_NAME_BYTES);
  return *name;
}

static struct vm_field *find_wanted(struct vm_layout *layout, const char *type, const char *name) {
  if (*name && (!strcmp(type, "CodeBlob") || !strcmp(type, "CompiledMethod"))) type = "nmethod";
  if (!strcmp(type, "Thread")) type = "JavaThread";
  for (const struct wanted *field = wanted; field < wanted + COUNT_OF(wanted); field++)
    if (!strcmp(field->name, name) && !strcmp(field->type, type)) return field_of(layout, field);
  return NULL;
}

static void read_fields(struct vm_layout *layout, const struct table *table) {
  uint64_t entry = read_variable(table, "s"), stride = read_variable(table, "EntryArrayStride"),
           to_type = read_variable(table, "EntryTypeNameOffset"),
           to_name = read_variable(table, "EntryFieldNameOffset"),
           to_own_type = read_variable(table, "EntryTypeStringOffset"),
           to_is_static = read_variable(table, "EntryIsStaticOffset"),
           to_offset = read_variable(table, "EntryOffsetOffset"),
           to_address = read_variable(table, "EntryAddressOffset");
  char type[MAX_NAME_BYTES], name[MAX_NAME_BYTES];
  for (int i = 0; i < MAX_ENTRIES && read_name(table, entry + to_type, type);
       i++, entry += stride) {
    struct vm_field *field =
        read_name(table, entry + to_name, name) ? find_wanted(layout, type, name) : NULL;
    if (!field) continue;
    bool is_static = remote_memory_number(table->memory, entry + to_is_static, 4);
    read_name(table, entry + to_own_type, type);
    *field = (struct vm_field){
        remote_memory_number(table->memory, entry + (is_static ? to_address : to_offset), 8),
        size_of_type(type)};
  }
}

static void read_sizes(struct vm_layout *layout, const struct table *table) {
  uint64_t entry = read_variable(table, "s"), stride = read_variable(table, "EntryArrayStride"),
           to_type = read_variable(table, "EntryTypeNameOffset"),
           to_size = read_variable(table, "EntrySizeOffset");
  char type[MAX_NAME_BYTES];
  for (int i = 0; i < MAX_ENTRIES && read_name(table, entry + to_type, type);
       i++, entry += stride) {
    struct vm_field *field = find_wanted(layout, type, "");
    if (field)
      *field = (struct vm_field){remote_memory_number(table->memory, entry + to_size, 8), 8};
  }
}

bool vm_layout_read(struct vm_layout *layout, const struct loaded_library *library) {
  struct remote_memory *memory = library->memory;
  *layout = (struct vm_layout){0};
  memory->failed = false;
  read_fields(layout, &(struct table){memory, library, "Struct"});
  read_sizes(layout, &(struct table){memory, library, "Type"});
  bool is_whole = !memory->failed && layout->place_size.offset;
  for (const struct wanted *field = wanted; field < wanted + COUNT_OF(wanted); field++)
    is_whole &= !field->is_needed || field_of(layout, field)->bytes;
  return is_whole;
}

// The tables leave it out. Its word follows the access flags, or ends the struct in the versions
// that have moved those away. The word's two low bytes are tags, which change.
struct vm_field vm_layout_class_serial(const struct vm_layout *layout) {
  uint64_t word = layout->class_flags.offset > layout->class_name.offset
                      ? roundup(layout->class_flags.offset + 1, 8)
                      : layout->class_size.offset - 8;
  return (struct vm_field){word + 2, 4};
}

// A small byte ends a number, and each large one adds six bits. From version 20, no byte is zero.
uint32_t vm_numbers_next(struct vm_numbers *numbers) {
  uint32_t unused_values = numbers->major_version >= 20, number = 0;
  for (unsigned shift = 0; shift <= 24; shift += 6) {
    uint32_t byte = remote_memory_number(numbers->memory, numbers->address++, 1);
    number += (byte - unused_values) << shift;
    if (byte < 192) break;
  }
  return number;
}
