// The labels of a profile's processes: the host's name, what the user said of the recording, and
// the process's container and unit. A set has an id, and zero is the empty one.
#pragma once

#include "src/base/buffer.h"
#include "src/base/own_labels.h"
#include "src/report/model/profile.h"

enum { MAX_LABELS_IN_SET = 64 };  // Further keys are left out.

struct label {
  uint32_t key, value;  // Strings of the profile.
};

// The set that also has this label, in place of any other with its key. With no value it lacks the
// key.
uint32_t label_set_with(struct profile *profile, uint32_t set, struct label label);
const struct label *label_set_items(const struct profile *profile, uint32_t set, size_t *count);
// Empty if the set lacks the key.
const char *label_set_value(const struct profile *profile, uint32_t set, const char *key);

// Notes that a trace of the profile has this set.
void label_set_note_recording(struct profile *profile, uint32_t set);

// Lists the distinct labels of the profile's traces, in the order of their keys and values. False
// when out of memory.
typedef VECTOR(struct label) label_list;
bool label_sets_list(const struct profile *profile, label_list *list);

// A container's id as Docker shows it, in `scratch`. A name stays whole.
enum { SHORT_ID_DIGITS = 12 };
static inline const char *label_short_container(const char *container, struct buffer *scratch) {
  if (container[strspn(container, "0123456789abcdef")]) return container;
  return buffer_format(scratch, "%.*s", SHORT_ID_DIGITS, container);
}
