// Checks an image that comes from the cache, before an unwinder relies on its offsets.
#pragma once

#include <stdbool.h>

// The descriptor is that of a memory file.
bool image_check(int fd);
