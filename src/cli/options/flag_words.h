// The data source explains a refusal in the words of its config. Somebody who gave flags never saw
// those.
#pragma once

#include "src/cli/options/record_options.h"

// Puts the flags in their place, for the source of the event with this index.
void flag_words_translate(struct error *error, const struct record_options *options, size_t event);
