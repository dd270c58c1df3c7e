// The tables that all the profiles of one OTLP request share. The caller sets the first field, and
// zeroes the rest.
#pragma once

#include "src/report/model/view.h"

// The values are the fields of a ProfilesDictionary.
enum dictionary_table {
  OTLP_MAPPINGS = 1,
  OTLP_LOCATIONS,
  OTLP_FUNCTIONS,
  OTLP_LINKS,
  OTLP_STRINGS,
  OTLP_ATTRIBUTES,
  OTLP_STACKS,
  OTLP_TABLE_LIMIT
};

enum { MAX_PUSHED_FRAMES = 1000 };  // Pyroscope's limit.

struct dictionary {
  const struct profile *profile;
  struct interner tables[OTLP_TABLE_LIMIT];  // Of encoded entries. An id is an index.
  size_t bytes;
  struct hash_map locations;  // By the profile's location and its runtime.
  struct hash_map mappings;   // By the profile's module.
  VECTOR(uint32_t) stack;
  struct buffer name;
  bool is_out_of_memory;
};

void dictionary_deinit(struct dictionary *dictionary);

// Each returns an index.
uint32_t dictionary_string(struct dictionary *dictionary, const char *text);
uint32_t dictionary_attribute(struct dictionary *dictionary, const char *key, const char *text,
                              int64_t number);
uint32_t dictionary_stack(struct dictionary *dictionary, uint32_t stack);

// Appends the fields of a ProfilesDictionary.
void dictionary_pack(const struct dictionary *dictionary, struct buffer *out);

// Appends an AnyValue as this field: the text, or the number if the text is null.
void otlp_pack_value(struct buffer *out, uint32_t field, const char *text, int64_t number);
