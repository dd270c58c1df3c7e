// One step of a walk through HotSpot's generated code.
#pragma once

#include "src/profiling/runtimes/hotspot/jvm.h"
#include "src/profiling/unwind/walk.h"

// Adds the frames at the walk's pc and moves to their caller, or sets the walk's `end` and returns
// false. `unread` is the location for a method that we cannot name.
bool java_frames_step(struct jvm *jvm, struct walk *walk, uint32_t unread, struct unwound *result);
