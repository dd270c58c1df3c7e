// Reads the jitdump that a process has mapped.
#pragma once

#include "src/base/buffer.h"
#include "src/profiling/helper/protocol.h"

// Serves FILE_READ_JIT_DUMP.
int jit_dump_file_read(const struct file_request *request, const struct passed_fds *fds,
                       struct file_reply *reply);

// Gives all that it names as the text of a JIT map. Moved code has no name there.
void jit_dump_file_as_map(const struct file_request *request, const struct passed_fds *fds,
                          struct buffer *text);

// Unlike a file of code, a jitdump is expected to change.
int jit_dump_file_open(const struct file_request *request, const struct passed_fds *fds,
                       struct file_reply *reply);
