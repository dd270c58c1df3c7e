// Chooses the tables and trees of a report in text, and finds the function that the user means.
#pragma once

#include "src/cli/options/report_options.h"

// Marks by id the functions that a name or a glob means, in an array that the caller frees. Null on
// failure. Namesakes in several modules are one function to `is_one`.
bool *report_text_find_function(const struct text_report *text, const char *wanted, bool *is_one,
                                struct error *error);

// Lists the functions that a word matches. That is all that a glob asks for, and a failure for a
// name.
bool report_text_list_candidates(const struct text_report *text, const char *wanted,
                                 const bool *is_found, struct error *error);

// The tree is finished, and may be turned round. If it has two sides, `input` is an array of both.
bool report_text_write(const struct report_options *options, const struct report_input *input,
                       struct call_tree *tree, FILE *out, struct error *error);
