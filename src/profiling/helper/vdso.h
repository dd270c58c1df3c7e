// Copies of the kernel's vDSO, which has no file. They come from the kernel, and not from a
// profiled process, which could have written to its own.
#pragma once

#include <stdbool.h>

// A memory file with the vDSO that the kernel gives to 64-bit processes, or to 32-bit x86 ones. It
// is empty if the kernel will not show that one, and -1 when out of memory.
int vdso_copy(bool is_32_bit);
