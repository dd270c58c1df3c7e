// What the readers of other tools' formats share. A function that returns false has set the error.
#pragma once

#include "src/report/read/read_range.h"

enum { MAX_IMPORTED_DEPTH = 65536, MAX_IMPORTED_FRAMES = 1 << 28 };

// The caller sets the first four fields, and zeroes the rest.
struct importer {
  struct input_file *input;
  struct packet_reader *reader;
  struct profile *profile;
  struct error *error;
  VECTOR(uint32_t) stack;  // The locations of the sample that is being read.
  uint64_t frame_count;    // In all the distinct stacks.
  struct interner task_keys;
  VECTOR(uint32_t) tasks;  // By key.
  struct buffer scratch;
};

void importer_deinit(struct importer *importer);

bool importer_push(struct importer *importer, uint32_t location);
// Turns the locations into a stack, and starts the next. With none it has the one frame [unknown].
bool importer_take_stack(struct importer *importer, bool is_innermost_first, uint32_t *stack);

// Takes a path as the other tool has it. `build_id` is a string of the profile, or zero.
uint32_t importer_module(struct importer *importer, const char *path, uint32_t build_id);

// Zero unless the reader keeps threads apart. A task with no name is called [unknown].
uint32_t importer_thread(struct importer *importer, struct profile_task process,
                         struct profile_task thread);

// Adds the event. Zero if the user wants another.
uint32_t importer_event(struct importer *importer, struct profile_event event);

// The formats. The first of each pair tells it by the start of a file.
bool pprof_has_start(struct cursor start);
bool pprof_import(struct importer *importer);
bool folded_is_line(const char *line);
bool folded_import(struct importer *importer);
bool script_has_start(const char *first_line, const char *second_line);  // The second may be null.
bool script_import(struct importer *importer);
