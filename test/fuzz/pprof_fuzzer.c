// A profile of pprof's.
#include "test/fuzz/imports.h"

FUZZ() { fuzz_import(in, pprof_import); }
