#include "src/profiling/common/labels.h"

#include <sys/utsname.h>

#include "src/base/own_labels.h"
#include "src/base/text.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"

// The count of the labels if none has the key.
static size_t find_key(const struct labels *labels, const char *label) {
  size_t index = 0, length = strcspn(label, "=") + 1;
  while (index < labels->count && strncmp(labels->items[index], label, length) != 0) index++;
  return index;
}

bool labels_add(struct labels *labels, const char *text, struct error *error) {
  size_t key_bytes = strspn(text, KEY_CHARACTERS), index = find_key(labels, text);
  if (!key_bytes || text[key_bytes] != '=' || !text[key_bytes + 1])
    return error_set(error,
                     "the label '%.80s' is not valid; give KEY=VALUE, with a key of letters, "
                     "digits and ._-/",
                     text);
  if (strlen(text) > MAX_LABEL_BYTES)
    return error_set(error, "the label '%.40s...' is over %d bytes; shorten it", text,
                     MAX_LABEL_BYTES);
  if (index == MAX_LABELS)
    return error_set(error, "there are over %d labels; give fewer", MAX_LABELS);
  memcpy(labels->items[index], text, strlen(text) + 1);
  labels->count = MAX(labels->count, index + 1);
  return true;
}

static void pack_label(struct buffer *packet, const char *key, size_t key_bytes,
                       const char *value) {
  AUTO_FREE char *text = text_from_bytes(value);
  packet->failed |= !text;
  if (!text) return;
  size_t start = wire_begin(packet, ATTRIBUTES_ITEM);
  wire_bytes(packet, ATTRIBUTE_KEY, key, key_bytes);
  wire_bytes(packet, ATTRIBUTE_TEXT, text, strlen(text));
  wire_end(packet, start);
}

void labels_pack(struct buffer *packet, const struct labels *labels) {
  struct utsname system;
  size_t start = wire_begin(packet, PACKET_ATTRIBUTES);
  if (find_key(labels, HOST_LABEL "=") == labels->count && !uname(&system))
    pack_label(packet, HOST_LABEL, strlen(HOST_LABEL), system.nodename);
  for (size_t i = 0; i < labels->count; i++) {
    size_t key_bytes = strcspn(labels->items[i], "=");
    pack_label(packet, labels->items[i], key_bytes, labels->items[i] + key_bytes + 1);
  }
  wire_end(packet, start);
}
