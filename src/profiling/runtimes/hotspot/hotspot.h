// Java's frames, in every process that runs HotSpot. They lie on the machine's stack, so a sample's
// bytes are enough under any capture. What names them is read from the process by a helper. It
// belongs to the unwinder's thread, and serves the operations of the same names in
// unwind/runtimes.h.
#pragma once

#include "src/profiling/unwind/unwinder.h"

// The caller sets the first, and zeroes the rest.
struct hotspot {
  struct module_cache *cache;
  struct runtime_findings *findings;
  struct hash_map processes;  // By the serial of their library's mapped_file.
  uint32_t unread;            // A location, or zero until it is needed.
  // Of the present batch:
  const struct address_space *last_space;
  struct java_process *last_process;  // That of the last space. Null if it has no HotSpot.
  struct java_process *walked;        // Null unless the present sample has led into one.
  uint32_t attempts;                  // At the present sample.
};

void hotspot_begin_batch(struct hotspot *hotspot, struct runtime_findings *findings);
void hotspot_look(struct hotspot *hotspot, const struct module_view *library);
enum runtime_step hotspot_step(struct hotspot *hotspot, struct walk *walk, struct unwound *result);
bool hotspot_confirm(struct hotspot *hotspot);
void hotspot_clear(struct hotspot *hotspot, bool is_all);
