// Capture by the kernel's perf rings, into which the kernel copies registers and stacks. The rings
// are read at each tick, when one of samples is filling up, and at once when a process changes,
// while /proc still shows it.
#pragma once

#include "src/profiling/capture/capture.h"

capture_open perf_capture_open;
