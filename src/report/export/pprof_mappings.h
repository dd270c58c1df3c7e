// The mappings of a pprof profile: one for each module that a view shows, with the program first.
//
// A profile merges processes, each of which loaded a file at another address. So a mapping is at
// the address that the file itself gives its code, like the addresses in a trace. That is also all
// that Go 1.19's pprof can disassemble. The price is that mappings may overlap.
#pragma once

#include "src/report/model/view.h"

struct pprof_mapping {
  uint32_t module;
  uint64_t start;
  uint64_t limit;
  uint64_t offset;  // In the file, of the start.
  bool has_lines;
  uint64_t weight_as_program;  // Of the stacks whose outermost frame outside libraries is here.
};

typedef VECTOR(struct pprof_mapping) pprof_mappings;

// False when out of memory. Either way the caller frees the list.
bool pprof_mappings_list(const struct profile *profile, const struct view *view,
                         pprof_mappings *list);

// Code that is in no file has a name in brackets, as pprof expects.
const char *pprof_mappings_name(const struct profile *profile, uint32_t module);
