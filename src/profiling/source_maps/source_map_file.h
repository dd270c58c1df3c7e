// Answers FILE_READ_SOURCE_MAP. Files are read with the rights of the script's process, and a child
// with no privileges parses them.
#pragma once

#include "src/profiling/helper/protocol.h"

// Returns a descriptor of a position_table's bytes, or -1.
int source_map_file_read(const struct file_request *request, const struct passed_fds *fds,
                         struct file_reply *reply);
