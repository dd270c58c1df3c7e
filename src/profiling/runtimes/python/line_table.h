// The table in which a Python code object says which line each of its instructions is from.
#pragma once

#include "src/base/cursor.h"

// The line of the bytecode at an offset. Zero if it has none, or the table ends before it.
uint32_t python_line_at(struct cursor table, uint32_t minor, int32_t first_line, int32_t offset);
