// Where one version of CPython keeps the parts of the objects that an inspection reads.
#pragma once

#include <linux/types.h>

// Offsets and sizes, in bytes. One that a version does not have is zero.
struct python_object_layout {
  // The first field of a module is its dictionary, of a weak reference its object, and of a number
  // its count of digits.
  __u16 head_bytes;
  __u16 type_name, type_bytes, type_dict_offset;
  __u16 type_keys;           // The names of its instances' attributes.
  __u16 dict_before_object;  // From 3.11, in an instance of a class.
  __u16 dict_keys, dict_values;
  __u16 keys_index_bits, keys_kind, keys_count, keys_indexes, values_items;
  __u16 runtime_gil, gil_holder, gil_is_locked;
  __u16 set_mask, set_table;
  __u16 thread_tasks;  // From 3.14, the head of a list.
  __u16 coroutine_state, coroutine_frame;
  __u16 frame_stack_top;  // An index, and from 3.14 a pointer.
  __s8 state_created, state_awaiting;
};
