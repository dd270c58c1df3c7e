// C++ and Rust names, cut down to what tells a function from others. Any other name stays as it is.
#pragma once

#include "src/base/buffer.h"

enum name_detail {
  NAME_BASE,        // std::vector::push_back
  NAME_SHORT,       // std::vector<…>::push_back
  NAME_PARAMETERS,  // std::vector<…>::push_back(std::pair<…> const&)
  NAME_ARGUMENTS,   // std::vector<std::pair<…>>::push_back(std::pair<int, int> const&)
};

// The result is in `out`. A source line after two spaces is kept, but for NAME_BASE.
const char *short_name(const char *name, enum name_detail detail, struct buffer *out);

// Replaces the middle of the string in `text` by an ellipsis, if it has more bytes than that.
const char *short_name_fit(struct buffer *text, size_t max_bytes);
