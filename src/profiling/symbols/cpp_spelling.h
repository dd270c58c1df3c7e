// Work on the text of C++ names. gcc's DWARF and the demangler spell one type in two ways, such as
// `const long int*` and `long const*`, and we keep to the demangler's.
#pragma once

#include "src/base/buffer.h"

// Appends the first `length` bytes of a name from DWARF, respelled.
void cpp_spelling_append(struct buffer *out, const char *name, size_t length);

// The length of a name from DWARF without its template arguments.
size_t cpp_spelling_base_length(const char *name);

// The number of template arguments in text such as "<int, A<b, c> >".
size_t cpp_spelling_count_arguments(const char *arguments);

// The length of the class's name in a demangled `CLASS::operator()<…>(…)`, or zero in other names.
size_t cpp_spelling_callable_length(const char *function);
