// What a user says about a recording, as keys with values. A trace has them, and the host's name,
// as Perfetto's trace attributes. All zeros is none.
#pragma once

#include "src/base/buffer.h"
#include "src/base/error.h"

enum { MAX_LABELS = 24, MAX_LABEL_BYTES = 255 };

struct labels {
  char items[MAX_LABELS][MAX_LABEL_BYTES + 1];  // Each is KEY=VALUE.
  size_t count;
};

// Takes KEY=VALUE, which replaces an earlier value of that key.
bool labels_add(struct labels *labels, const char *text, struct error *error);

// Appends a packet's field. The key "host" has this machine's name, unless it is among the labels.
void labels_pack(struct buffer *packet, const struct labels *labels);
