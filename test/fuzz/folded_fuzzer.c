// Folded stacks.
#include "test/fuzz/imports.h"

FUZZ() { fuzz_import(in, folded_import); }
