// Has the kernel map a range's pages in one call, which takes about half as long as a fault for
// each. These are only hints, which Linux before 5.14 refuses.
#pragma once

#include <stddef.h>

void pages_prepare_reads(const void *start, size_t bytes);
void pages_prepare_writes(void *start, size_t bytes);
