// The places at which samples met one function, and the instructions round them.
#pragma once

#include "src/report/annotation/symbol_source.h"
#include "src/report/text/text.h"

// Texts are ids among the profile's strings.
struct code_row {
  uint64_t address;
  uint64_t self, total;
  uint32_t file, line;  // In the function itself.
  bool is_inlined;      // Whether the function has been inlined here.

  // Of an instruction:
  uint32_t text;
  uint32_t host;                // The function whose symbol holds the instruction.
  struct profile_line inlined;  // The innermost callee that it has been inlined from.
  uint64_t target;              // Of a jump or a call.
  uint32_t target_name;         // Zero within the host.
  bool is_jump_target;
  bool is_host_code;  // Of the host, and not of the function that was inlined there.
};

typedef VECTOR(struct code_row) code_rows;

struct annotation {
  struct profile *profile;
  const char *function;
  uint32_t module;
  code_rows hits;          // Where samples were, by address.
  code_rows instructions;  // By address. None if the code cannot be read.
  uint64_t built_at_ns;    // Of the binary, or else the start of the trace. Zero if unknown.
};

// Reads the instructions from the module's file, or from a copy in `folders`, and moves the hits'
// weights to them. Fails if there is no such file with the trace's build id.
bool annotate_code_read(struct annotation *annotation, const char *folders, struct error *error);

// Prints the function's source and instructions, each with its share of `whole`, which is the
// function's weight with its callees. False when out of memory.
bool annotate_listing_print(const struct annotation *annotation,
                            const struct report_options *options, uint64_t whole);
