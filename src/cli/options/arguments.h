// Reads a command's arguments. Its help text is the one list of its flags: a line that starts as
// "  -o, --out FILE", "      --wait" or "  -g" defines one. A mistake in the arguments ends the
// process, with a message and EXIT_USAGE.
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "src/base/error.h"

enum { EXIT_USAGE = 2 };

// Logs the error, unless the command's work is done.
int exit_status_of(bool is_done, const struct error *error);

#define DEFAULT_TRACE "tperf.pftrace"

enum { MAX_FLAGS = 80, MAX_FLAG_BYTES = 32 };

struct arguments {
  // The caller sets these, and zeroes the rest:
  int count;
  char **words;  // The first is the command's name.
  const char *help;
  const char *more_flags;  // May be null. Another help text, whose flags are accepted too.
  bool takes_command;      // Whether the flags end at the first operand.

  const char *name;           // The long name of the last flag, without dashes.
  char flag[MAX_FLAG_BYTES];  // The last flag with its dashes, for messages.
  // For getopt_long. An option's value is its letter, or else a number above all letters.
  struct option options[MAX_FLAGS];
  char names[MAX_FLAGS][MAX_FLAG_BYTES];
  char letters[2 * MAX_FLAGS];
  size_t option_count;
};

// Reads the next flag, and returns false after the last. It answers --help itself.
bool arguments_next(struct arguments *arguments);
static inline bool arguments_is(const struct arguments *arguments, const char *name) {
  return !strcmp(arguments->name, name);
}
PRINTF_LIKE(2)
_Noreturn void arguments_fail(const struct arguments *arguments, const char *format, ...);

// Readers of the value of the last flag.
uint64_t arguments_number(const struct arguments *arguments, uint64_t lowest, uint64_t highest);
uint64_t arguments_bytes(const struct arguments *arguments, uint64_t lowest, uint64_t highest);
uint64_t arguments_time_ns(const struct arguments *arguments);
bool arguments_try_time_ns(uint64_t *time_ns);  // The same, but a mistake only returns false.
uint64_t arguments_duration_ms(const struct arguments *arguments);  // Never zero.
// Returns its index in a list that ends with null.
int arguments_choice(const struct arguments *arguments, const char *const *choices);
// Appends a folder, made absolute, and a colon.
void arguments_folder(const struct arguments *arguments, char *folders, size_t size);

// The one operand after the options, or else `otherwise`.
const char *arguments_operand(const struct arguments *arguments, const char *otherwise);

bool arguments_allow_color(FILE *stream);
