#include "src/cli/options/own_globs.h"

#include "src/base/log.h"
#include "src/report/analysis/frame_owner.h"

void own_globs_take(own_globs *globs, const struct arguments *arguments) {
  size_t count = 0;
  while ((*globs)[count]) count++;
  if (!*optarg) arguments_fail(arguments, "--mine is empty; give a glob such as 'src/*'");
  if (count == MAX_OWN_GLOBS)
    arguments_fail(arguments, "--mine is given over %d times; use wider globs", MAX_OWN_GLOBS);
  (*globs)[count] = optarg;
}

void own_globs_warn_of_unused(const struct view *view, const struct profile *profile) {
  for (const char *const *glob = view->own_globs; glob && *glob; glob++) {
    struct frame_owners owners = {.own_globs = (const char *[]){*glob, NULL}};
    if (!frame_owners_claim_any(&owners, profile))
      log_line(
          "warning: --mine '%s' matches no function, file or module; `tperf report --lines -n 0` "
          "lists them",
          *glob);
    frame_owners_deinit(&owners);
  }
}
