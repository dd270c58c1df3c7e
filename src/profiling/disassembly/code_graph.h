// A stretch of code as a graph: its instructions, which can follow which, and where functions
// start. No symbols are needed.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/disassembly/code_range.h"
#include "src/profiling/disassembly/decoder.h"
#include "src/profiling/disassembly/frame_shape.h"

struct code_node {
  struct instruction instruction;
  bool is_entry;                   // A function starts here.
  bool is_exit;                    // A return, or a jump to another function.
  bool falls_through;              // The next node can run after it.
  struct code_node *jump;          // Where else it can go, inside its function. May be null.
  struct code_node *first_jumper;  // The list of the nodes whose `jump` is this one.
  struct code_node *next_jumper;
  bool is_contradictory;
  // For the rule deriver:
  struct frame_shape shape;
  struct code_node *group;
};

typedef VECTOR(struct code_node) code_graph;  // In the order of their addresses.

// False when out of memory.
bool code_graph_build(code_graph *graph, struct decoder *decoder, const struct code_range *range);
