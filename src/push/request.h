// Encodes a profile as requests of OTLP. Each process is a resource, with a profile for each event.
#pragma once

#include "src/push/settings.h"
#include "src/report/model/profile.h"

// The totals of a profile in the order in which they are sent, which is the same at each reading.
typedef VECTOR(const struct profile_total *) request_order;
bool request_order_init(request_order *order,
                        const struct profile *profile);  // False when out of memory.

struct request_limits {
  size_t samples;
  size_t bytes;  // Before compression. The last sample may pass it.
};

// Encodes the totals from `*position` on until a limit is reached, and moves the position past
// them. False when out of memory.
bool request_encode(struct buffer *out, const struct profile *profile, const request_order *order,
                    size_t *position, struct request_limits limits,
                    const struct push_settings *settings);
