// The step from a frame in HotSpot's generated code to its caller.
#pragma once

#include "src/profiling/runtimes/hotspot/jvm.h"
#include "src/profiling/unwind/walk.h"

// Adds the frames at the walk's pc and moves to their caller, or sets its `end` and returns false.
bool java_frames_step(struct jvm *jvm, struct walk *walk);
