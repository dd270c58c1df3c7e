// Finds the names and lines of one module of a recorded trace, in files that match its build id. A
// helper process reads them, so a file that crashes it or hangs costs only this module's names.
#pragma once

#include "src/profiling/common/address_query.h"
#include "src/report/model/profile.h"

struct symbol_source {
  const char *path;
  struct build_id build_id;
  const char *folders;  // Separated by colons.
  uint64_t timeout_ms;  // For the helper. Fetching has libdebuginfod's own.
};

struct symbol_source symbol_source_of(const struct profile *profile, uint32_t module,
                                      const char *folders, uint64_t timeout_ms);

// Whether a module's path is that of a file, and not of the kernel or of generated code.
bool symbol_source_is_file(const char *path);

// Looks on this machine, and then asks the servers in DEBUGINFOD_URLS. Logs what goes wrong. False
// if no debug file was found, when the answers hold only the module's own symbols.
bool symbol_source_ask(const struct symbol_source *source, const struct buffer *addresses,
                       struct buffer *answers);
