// Answers questions about addresses once their frames are written: from DWARF, from symbols or from
// a JIT map. Doing so confines the process for good, so it serves no other request.
//
// The data file holds `request->offset` bytes of sorted 64-bit addresses. An answer is appended
// for each address that is known: its 32-bit index, a 32-bit count, and that many lines, the
// innermost first. A line is its 32-bit number and that of its function's start, and then a
// function and a file, each with its terminator.
#pragma once

#include "src/profiling/helper/protocol.h"

void address_lookup_answer(const struct file_request *request, const struct passed_fds *fds,
                           struct file_reply *reply);
