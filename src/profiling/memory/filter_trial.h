// Tries the library's system calls under our own seccomp filters, which cannot be read.
#pragma once

#include "src/base/error.h"

// Fails if they would kill a program for one. After a success it tries no more.
bool filter_trial_run(struct error *error);
