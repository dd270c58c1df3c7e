#include "src/profiling/process/silent_moves.h"

#include "src/base/text.h"

// How many times as long as a look took we wait before the next, at any process.
enum { REST_FACTOR = 200 };

struct search {
  const struct address_space *known;
  struct address_space *found;
};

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

static void compare(void *context, const struct mapping_report *report) {
  struct search *search = context;
  const struct address_space *space = search->known;
  for (uint32_t i = address_space_first_after(space, report->start);
       i < space->count && space->mappings[i].start < report->end; i++) {
    if (!space->mappings[i].file || is_same_code(&space->mappings[i], report)) continue;
    struct mapping_report moved = as_generated(report->start, report->end);
    address_space_map(&search->found, &moved, 0, 0);
    return;
  }
}

static void take_moves(struct process *process, struct process_context *context) {
  struct search search = {process->space, address_space_create()};
  if (!search.found) return;
  uint64_t stalls = context->proc.stalls;
  proc_read_mappings(&context->proc, process_live_tid(process), compare, &search);
  // What the kernel is still going to report was not moved.
  bool has_moves = !process_note_stall(process, context, stalls) && search.found->count &&
                   !context->look_ahead(context, process->pid, &search.found);
  for (uint32_t i = 0; has_moves && i < search.found->count; i++) {
    struct mapping_report moved =
        as_generated(search.found->mappings[i].start, search.found->mappings[i].end);
    process_map(process, context, NULL, &moved, 0);
  }
  address_space_release(search.found);
}

void silent_moves_look(struct process *process, struct process_context *context, uint64_t time_ns) {
  // Most processes end within a second, and never need a look.
  if (!process->moves_known_until_ns && !process->space->generated_mappings) {
    process->moves_known_until_ns = time_ns;
    return;
  }
  // The time that this thread waits for a CPU is no cost.
  uint64_t began_at_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = clock_ns(CLOCK_REALTIME);
  process->moves_known_until_ns = now_ns;
  if (process->stalls || process_is_in_exec(process)) return;
  take_moves(process, context);
  if (process->stalls) return;  // Another thread has taken over, with a clock of its own.
  context->moves_rest_until_ns =
      now_ns + REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_at_ns);
}
