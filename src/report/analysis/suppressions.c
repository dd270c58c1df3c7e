#include "src/report/analysis/suppressions.h"

#include <fnmatch.h>

#include "src/base/log.h"
#include "src/report/analysis/frame_owners.h"

bool suppressions_add(struct suppressions *suppressions, const char *pattern) {
  struct buffer glob = {0};
  buffer_append(&glob, "*", *pattern != '^');
  for (const char *at = pattern + (*pattern == '^'); *at && strcmp(at, "$") != 0; at++) {
    buffer_append(&glob, "\\", strchr("?[\\", *at) != NULL);
    buffer_append(&glob, at, 1);
  }
  buffer_append_string(&glob, *pattern && pattern[strlen(pattern) - 1] == '$' ? "" : "*");
  struct suppression added = {strdup(pattern), (char *)glob.data};
  if (!glob.failed && added.pattern && VECTOR_PUSH(&suppressions->globs, added)) return true;
  free(added.pattern);
  buffer_deinit(&glob);
  return false;
}

void suppressions_deinit(struct suppressions *suppressions) {
  VECTOR_EACH (each, &suppressions->globs) {
    free(each->pattern);
    free(each->glob);
  }
  VECTOR_FREE(&suppressions->globs);
}

enum { IS_JUDGED = 1, IS_SUPPRESSED = 2, IS_PROGRAMS = 4, IS_LOADERS = 8 };

// The buffers of stdio, the loader's tables, a thread's variables, locales and time zones.
static bool keeps_for_itself(const struct named_frame *frame) {
  return frame_owner_of(frame) == OWNER_SYSTEM &&
         !fnmatch(
             "@(*_IO_?(w)file_doallocate|_dl_@(allocate_tls|map_object*|check_map_versions|find_"
             "object_update)|"
             "_nl_@(load|find)_locale*|*tzset*|*tz_convert)",
             frame->function, FNM_EXTMATCH);
}

static bool matches(const char *glob, const struct named_frame *frame) {
  return !fnmatch(glob, frame->function, 0) || !fnmatch(glob, frame->path, 0) ||
         (*frame->file && !fnmatch(glob, frame->file, 0));
}

static void warn_of_unused(const struct suppressions *suppressions, const bool *has_matched) {
  size_t unused = 0, first = 0;
  for (size_t i = 0; i < suppressions->globs.count; i++)
    if (!has_matched[i] && !unused++) first = i;
  if (unused)
    log_line("warning: no stack matches %zu of the %zu suppressions, of which the first is '%s'",
             unused, suppressions->globs.count, suppressions->globs.items[first].pattern);
}

static uint8_t judge(const struct suppressions *suppressions, const struct profile *profile,
                     uint32_t location, bool *has_matched) {
  AUTO_BUFFER struct buffer scratch = {0};
  uint8_t verdict = IS_JUDGED;
  for (size_t i = view_frame_count(&(struct view){0}, profile, location); i--;) {
    struct named_frame frame = view_frame_at(profile, location, i, &scratch);
    if (suppressions->hides_runtimes && keeps_for_itself(&frame)) verdict |= IS_SUPPRESSED;
    if (frame_owner_of(&frame) != OWNER_SYSTEM) verdict |= IS_PROGRAMS;
    if (!strncmp(frame.module, "ld-", 3)) verdict |= IS_LOADERS;
    VECTOR_EACH (each, &suppressions->globs) {
      if (!matches(each->glob, &frame)) continue;
      verdict |= IS_SUPPRESSED;
      has_matched[each - suppressions->globs.items] = true;
    }
  }
  return verdict;
}

// What the loader has a standard library allocate, as libstdc++ does its pool, is that library's
// own.
bool *suppressions_find(const struct suppressions *suppressions, const struct profile *profile) {
  AUTO_FREE uint8_t *verdicts = calloc(profile->locations.ids.highest + (size_t)1, 1);
  AUTO_FREE bool *has_matched = calloc(suppressions->globs.count + 1, sizeof *has_matched);
  bool *is_hidden = verdicts && has_matched
                        ? calloc(profile->stacks.ids.highest + (size_t)1, sizeof *is_hidden)
                        : NULL;
  for (uint32_t stack = 1; is_hidden && stack <= profile->stacks.ids.highest; stack++) {
    size_t depth;
    uint8_t all = 0;
    for (const uint32_t *location = profile_stack(profile, stack, &depth); depth--; location++)
      all |= verdicts[*location] =
          verdicts[*location] ?: judge(suppressions, profile, *location, has_matched);
    is_hidden[stack] = (all & IS_SUPPRESSED) ||
                       (suppressions->hides_runtimes && (all & IS_LOADERS) && !(all & IS_PROGRAMS));
  }
  if (is_hidden) warn_of_unused(suppressions, has_matched);
  return is_hidden;
}
