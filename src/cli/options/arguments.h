// What the subcommands share in reading their arguments. A mistake in them ends the process, with a
// message and EXIT_USAGE.
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "src/base/macros.h"

enum { EXIT_USAGE = 2 };

#define DEFAULT_TRACE "tperf.pftrace"

struct arguments {
  int count;
  char **words;         // The first is the subcommand.
  const char *letters;  // As for getopt_long. Both lists must have the help option, as 'h'.
  const struct option *options;
  const char *help;
  char flag[32];  // The last one read, for messages.
};

// The next option, or -1. It answers --help itself.
int arguments_next(struct arguments *arguments);
PRINTF_LIKE(2)
_Noreturn void arguments_fail(const struct arguments *arguments, const char *format, ...);

// These read the value of the last option.
uint64_t arguments_number(const struct arguments *arguments, uint64_t lowest, uint64_t highest);
uint64_t arguments_bytes(const struct arguments *arguments, uint64_t lowest, uint64_t highest);
uint64_t arguments_time_ns(const struct arguments *arguments);
uint64_t arguments_duration_ms(const struct arguments *arguments);  // Never zero.
// Returns its index in a list that ends with null.
int arguments_choice(const struct arguments *arguments, const char *const *choices);
// Appends a folder, made absolute, and a colon.
void arguments_folder(const struct arguments *arguments, char *folders, size_t size);

// The one operand after the options, or else `otherwise`.
const char *arguments_operand(const struct arguments *arguments, const char *otherwise);

bool arguments_allow_color(FILE *stream);
