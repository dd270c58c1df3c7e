// Turns a profile of waits into one of what ended them.
#pragma once

#include "src/report/model/view.h"

// Each wait that the view shows, and whose stack has a location that `is_wanted` marks by id, gives
// its weight to its waker's stack, or to a marker. Nothing else is left. `is_wanted` may be null.
// The view's own filters have then been used up. False when out of memory.
bool wakers_replace_waits(struct profile *profile, struct view *view, const bool *is_wanted);
