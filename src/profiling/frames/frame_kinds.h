// What we can tell of a frame from its name and its place: which function it is a part of, and
// whether it is of the C library.
#pragma once

#include "src/base/buffer.h"
#include "src/profiling/runtimes/names.h"

// The name without the suffix of a part or a copy that a compiler has made, such as .cold. A
// function of the C library gets the name by which programs call it. The result may be in
// `scratch`.
const char *frame_plain_name(const char *name, const char *module, struct buffer *scratch);

bool frame_is_in_c_library(const struct named_frame *frame);

// Whether the function only starts a process or a thread.
bool frame_is_start_up(const struct named_frame *frame);
