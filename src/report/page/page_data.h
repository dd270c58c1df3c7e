// The data of the HTML page, as JSON. page/data.js describes its members.
#pragma once

#include "src/report/formats.h"

// False when out of memory.
bool page_data_print(const struct page *page, FILE *out);
