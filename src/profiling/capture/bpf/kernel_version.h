// Tells on which kernels the BPF program may be loaded.
#pragma once

#include "src/base/error.h"

// Takes what `uname -r` and `uname -v` print. On failure it sets the cause and the remedy.
bool kernel_version_suits_bpf(const char *release, const char *version, struct error *error);
