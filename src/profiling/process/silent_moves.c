#include "src/profiling/process/silent_moves.h"

#include "src/base/text.h"

// The looks at all processes take one part in so many of the time, and may save up for a while.
enum { REST_FACTOR = 200, MAX_SAVED_S = 4 };

// On an overlay, /proc and the kernel's records may give one file two inodes, and two paths.
static bool is_same_code(const struct mapping *known, const struct mapping_report *report) {
  return known->start - known->offset == report->start - report->offset &&
         (known->file->identity.inode == report->identity.inode ||
          text_starts_with(text_last_path_part(report->path),
                           text_last_path_part(known->file->path)));
}

static struct mapping_report as_generated(uint64_t start, uint64_t end) {
  return (struct mapping_report){start, end, .path = "//anon"};
}

static bool covers_other_file(const struct address_space *space,
                              const struct mapping_report *report) {
  for (uint32_t i = address_space_first_after(space, report->start);
       i < space->count && space->mappings[i].start < report->end; i++) {
    if (space->mappings[i].file && !is_same_code(&space->mappings[i], report)) return true;
  }
  return false;
}

static void take_moves(struct process *process, struct process_context *context) {
  AUTO_BUFFER struct buffer maps = {0};
  uint64_t stalls = context->proc.stalls;
  int failure =
      proc_file_read(&context->proc, &maps, MAX_MAPS_BYTES, process_live_tid(process), "maps");
  struct address_space *found =
      process_note_stall(process, context, stalls) || failure ? NULL : address_space_create();
  if (!found) return;
  proc_regions regions = proc_parse_regions((char *)maps.data);
  bool has_movable_code = false;
  VECTOR_EACH (region, &regions) {
    struct mapping_report moved = as_generated(region->report.start, region->report.end);
    has_movable_code |= region->is_movable_code;
    if (region->is_code && covers_other_file(process->space, &region->report))
      address_space_map(&found, &moved, 0, 0);
  }
  VECTOR_FREE(&regions);
  process->has_only_loaded_code = !has_movable_code;
  // What the kernel is still going to report was not moved.
  bool has_moves = found->count && !context->look_ahead(context, process->pid, &found);
  for (uint32_t i = 0; has_moves && i < found->count; i++) {
    struct mapping_report moved = as_generated(found->mappings[i].start, found->mappings[i].end);
    process_map(process, context, NULL, &moved, 0);
  }
  address_space_release(found);
}

void silent_moves_look(struct process *process, struct process_context *context) {
  if (process->stalls || process_is_in_exec(process)) return;
  // The time that this thread waits for a CPU is no cost.
  uint64_t began_at_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = clock_ns(CLOCK_REALTIME);
  process->moves_known_until_ns = now_ns;
  take_moves(process, context);
  if (process->stalls) return;  // Another thread has taken over, with a clock of its own.
  context->moves_rest_until_ns =
      MAX(context->moves_rest_until_ns, now_ns - MAX_SAVED_S * NS_PER_S) +
      REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_at_ns);
}
