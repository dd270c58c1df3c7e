// Prints the frames of one stack for `tperf stacks`, the innermost first.
#pragma once

#include <stdio.h>

#include "src/report/model/view.h"

void frame_list_print(struct view_walk *walk, uint32_t stack, FILE *out);

// As the last member of an object, which it closes.
void frame_list_print_json(struct view_walk *walk, uint32_t stack, FILE *out);
