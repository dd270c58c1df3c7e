#include "src/profiling/runtimes/hotspot/vm_flags.h"

struct vm_flag vm_flags_find(const struct vm_layout *layout, struct remote_memory *memory,
                             const char *wanted) {
  enum { MAX_FLAGS = 4096, MAX_NAME_BYTES = 32, ORIGIN_BITS = 0xf };
  memory->failed = false;
  uint64_t entry = vm_read(memory, 0, layout->flags),
           count = vm_read(memory, 0, layout->flag_count);
  for (uint64_t i = 0; i < MIN(count, MAX_FLAGS); i++, entry += layout->flag_size.offset) {
    char name[MAX_NAME_BYTES];
    remote_memory_string(memory, vm_read(memory, entry, layout->flag_name), name, sizeof name);
    if (strcmp(name, wanted) != 0) continue;
    struct vm_flag flag = {.address = vm_read(memory, entry, layout->flag_address)};
    flag.is_on = remote_memory_number(memory, flag.address, 1);
    flag.is_default = !(vm_read(memory, entry, layout->flag_state) & ORIGIN_BITS);
    if (!memory->failed) return flag;
  }
  return (struct vm_flag){0};
}
