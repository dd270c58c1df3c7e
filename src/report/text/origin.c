// Where and when a profile was recorded, in a line.
#include "src/report/model/label_sets.h"
#include "src/report/text/text.h"

enum { LISTED_VALUES = 3 };

static void append_label(const struct profile *profile, const label_list *labels, uint32_t key,
                         struct buffer *out) {
  const char *name = profile_text(profile, key);
  size_t count = 0;
  buffer_append_format(out, strcmp(name, HOST_LABEL) ? " %s=" : " on ", name);
  VECTOR_EACH (label, labels) {
    if (label->key == key && count++ < LISTED_VALUES)
      buffer_append_format(out, count > 1 ? ",%s" : "%s", profile_text(profile, label->value));
  }
  if (count > LISTED_VALUES) buffer_append_format(out, " and %zu more", count - LISTED_VALUES);
}

const char *text_of_labels(const struct profile *profile, struct buffer *out) {
  AUTO_VECTOR label_list labels = {0};
  uint32_t host = interner_find(&profile->strings, HOST_LABEL, strlen(HOST_LABEL));
  bool has_host = false, has_others = false;
  buffer_clear(out);
  label_sets_list(profile, &labels);
  VECTOR_EACH (label, &labels) has_host |= label->key == host;
  if (has_host) append_label(profile, &labels, host, out);
  VECTOR_EACH (label, &labels) {
    if (label->key == host || (label > labels.items && label[-1].key == label->key)) continue;
    if (!has_others) buffer_append_format(out, " with");
    has_others = true;
    append_label(profile, &labels, label->key, out);
  }
  return buffer_append_format(out, "%s", "");
}

const char *text_of_origin(const struct profile *profile, struct buffer *out) {
  AUTO_BUFFER struct buffer scratch = {0};
  const char *labels = text_of_labels(profile, &scratch);
  if (!profile->started_at_ns) return buffer_format(out, *labels ? "Recorded%s" : "%s", labels);
  return buffer_format(out, "Recorded %s%s",
                       clock_time_format(CLOCK_FOR_PEOPLE, profile->started_at_ns).text, labels);
}
