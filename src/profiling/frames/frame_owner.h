// Whose code a frame is, told from its names and paths. The rules for C, C++ and Rust are here, and
// each runtime has its own in runtimes/NAME/names.c.
#pragma once

#include "src/profiling/runtimes/names.h"

enum frame_owner frame_owner_of(const struct named_frame *frame);

// The same in two steps. The first is what the module's path alone says of its native code.
enum frame_owner frame_owner_of_module(const struct named_frame *frame);
enum frame_owner frame_owner_in_module(const struct named_frame *frame,
                                       enum frame_owner module_owner);

bool frame_is_in_system_module(const struct named_frame *frame);

// The rules of the runtime that knows the frame by its names, or null.
const struct runtime_names *frame_language_of(const struct named_frame *frame);
