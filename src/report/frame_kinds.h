// What we can tell of a frame from its name and its place: which function it is a part of, and
// whether it is the user's own code.
#pragma once

#include "src/report/view.h"

// The name without the suffix of a part or a copy that a compiler has made, such as .cold. A
// function of the C library gets the name by which programs call it. The result may be in
// `scratch`.
const char *frame_plain_name(const char *name, const char *module, struct buffer *scratch);

// From the least to the most likely to be the code that somebody wants to change.
enum frame_owner {
  OWNER_SYSTEM,   // The kernel, the C library, and a language's standard library.
  OWNER_LIBRARY,  // One that is installed.
  OWNER_USER,
};

enum frame_owner frame_owner_of(const struct view_frame *frame);
bool frame_is_in_c_library(const struct view_frame *frame);

// Whether it only starts a process or a thread.
bool frame_name_is_start_up(const char *name);
