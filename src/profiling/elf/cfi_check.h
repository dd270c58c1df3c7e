// Checks the instructions of a CIE or an FDE before the daemon's libdw runs them. libdw sizes a row
// by its highest register, and copies it for each remembered state, so a few bytes could cost it
// gigabytes.
#pragma once

#include "src/base/cursor.h"

// False past our limits. libdw keeps each expression that it has decoded, so their size is added to
// `expression_bytes`, which counts for the whole file.
bool cfi_check(struct cursor instructions, size_t address_bytes, uint64_t *expression_bytes);
