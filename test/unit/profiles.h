// Makes profiles for tests.
#pragma once

#include "src/report/model/profile.h"
#include "test/unit/unit.h"

// Each character of `names` is a function, the outermost first. Each sample weighs one. A
// question mark is a marker for frames that could not be read.
static inline void add_stack(struct profile *profile, const char *names, uint64_t samples) {
  uint32_t locations[8],
      depth = 0,
      module = profile_intern(profile, &profile->modules, &(struct profile_module){0},
                              sizeof(struct profile_module));
  for (; names[depth]; depth++) {
    static const char unread[] = "[unread frames]";
    struct cursor name =
        names[depth] == '?' ? cursor_over(unread, strlen(unread)) : cursor_over(names + depth, 1);
    struct profile_location location = {{module, names[depth]},
                                        .name = profile_add_text(profile, name)};
    locations[depth] = profile_intern(profile, &profile->locations, &location, sizeof location);
  }
  uint32_t stack = profile_intern(profile, &profile->stacks, locations, depth * sizeof *locations);
  profile_add_sample(
      profile,
      (struct profile_key){stack, .event = profile_add_event(profile, (struct profile_event){0})},
      samples, samples);
}
