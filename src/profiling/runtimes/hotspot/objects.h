// Reads Java's objects by the names of their fields. A collector may move them at any moment, so
// the caller must check what it has read against a second reading.
#pragma once

#include "src/profiling/runtimes/hotspot/vm_layout.h"

struct java_heap {
  struct remote_memory *memory;
  const struct vm_layout *layout;
  uint32_t major_version;
  bool has_narrow_objects, has_narrow_classes, has_compact_headers;
  uint64_t bad_colors, color_shift;  // Of ZGC's pointers.
};

struct java_heap java_heap_open(struct remote_memory *memory, const struct vm_layout *layout);

// The object that the VM's own word at an address refers to, or that a handle there does.
uint64_t java_heap_root(const struct java_heap *heap, uint64_t address);
uint64_t java_heap_handle(const struct java_heap *heap, uint64_t address);

// The object in a field that a class of this name declares. Zero if the object is not of that
// class.
uint64_t java_object_field(const struct java_heap *heap, uint64_t object, const char *class_name,
                           const char *field);

void java_object_class_name(const struct java_heap *heap, uint64_t object, char *out, size_t bytes);

// Appends a String as UTF-8, up to so many characters.
void java_object_append_text(const struct java_heap *heap, uint64_t string, size_t max_characters,
                             struct buffer *out);
