// The text of `perf script`.
#include "test/fuzz/imports.h"

FUZZ() { fuzz_import(in, script_import); }
