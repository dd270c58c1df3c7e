// Finds the code that a process has moved out of its files' mappings, as programs do to run on huge
// pages. The rest of a file stays mapped, and its program headers say where the code belongs. What
// lies there is then compared with the file. Reading a process's memory can hang, so this runs in a
// helper process.
#pragma once

#include "src/profiling/helper/protocol.h"

// Answers FILE_FIND_MOVED_CODE. Returns -1 if nothing was compared.
int moved_code_search(const struct file_request *request, const struct passed_fds *fds,
                      struct file_reply *reply);
