// A view folds some frames away, such as a runtime's own. A report on one function must still have
// all the stacks that it is in.
#pragma once

#include "src/report/model/view.h"

// Marks by id the locations of the functions that `wanted` names, for a view's `unfolded`. The
// caller frees the array, which is null when out of memory.
bool *unfolding_find(const struct profile *profile, const struct view *view, const char *wanted);
