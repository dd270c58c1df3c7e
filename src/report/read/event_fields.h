// Reads the fields of a tracepoint, which a trace has as an instant event before the sample.
#pragma once

#include "src/report/model/profile.h"

// Returns a string of the profile, such as "fd=3 count=4096". Zero for any other TrackEvent.
uint32_t event_fields_read(struct profile *profile, struct cursor event);
