// A process's command line, cut down to fit a row.
#pragma once

#include "src/base/buffer.h"

// The first argument without its folders. A title that a process gave itself, such as
// "sshd: alice@pts/0", stays whole.
const char *command_line_program(const char *first_argument);

// Appends the other arguments, which have spaces between, each after a space. Of a long list it
// keeps those most likely to tell the process from its namesakes, and writes "…" for the rest. A
// flag and the word after it stay or go together.
void command_line_append_arguments(struct buffer *label, const char *arguments);
