#include "src/cli/options/own_globs.h"

void own_globs_take(own_globs *globs, const struct arguments *arguments) {
  size_t count = 0;
  while ((*globs)[count]) count++;
  if (!*optarg) arguments_fail(arguments, "--mine is empty; give a glob such as 'src/*'");
  if (count == MAX_OWN_GLOBS)
    arguments_fail(arguments, "--mine is given over %d times; use wider globs", MAX_OWN_GLOBS);
  (*globs)[count] = optarg;
}
