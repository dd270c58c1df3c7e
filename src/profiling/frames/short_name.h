// C++ and Rust names, cut down to what tells a function from others. Any other name stays as it is.
#pragma once

#include "src/base/buffer.h"

enum name_detail {
  NAME_BASE,        // std::vector::push_back
  NAME_SHORT,       // std::vector<…>::push_back
  NAME_PARAMETERS,  // std::vector<…>::push_back(std::pair<…> const&)
  NAME_ARGUMENTS,   // std::vector<std::pair<…>>::push_back(std::pair<int, int> const&)
  NAME_WHOLE,       // Only for short_name_for_terminal.
};

// The result is in `out`. A source line after two spaces is kept, but for NAME_BASE.
const char *short_name(const char *name, enum name_detail detail, struct buffer *out);

// The same, escaped, and with an ellipsis for its middle if it has over `max_bytes`. With zero for
// that, the name stays whole.
const char *short_name_for_terminal(const char *name, enum name_detail detail, size_t max_bytes,
                                    struct buffer *out);
