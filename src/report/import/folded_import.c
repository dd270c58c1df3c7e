// Folded stacks: a line for each, with its frames from the outermost, a blank and a count.
#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/report/import/importer.h"
#include "src/report/import/text_lines.h"

struct folded {
  struct importer *importer;
  struct interner frames;      // As they are written.
  VECTOR(uint32_t) locations;  // By frame.
  struct profile_key key;
  uint64_t lines, lines_with_two_counts;
};

// Where the number starts that follows the last blank before `end`. Null if there is none.
static const char *find_count(const char *line, const char *end) {
  const char *start = end;
  while (start > line && (isdigit((unsigned char)start[-1]) || start[-1] == '.')) start--;
  char *number_end;
  if (start == line || !isblank((unsigned char)start[-1]) || !isdigit((unsigned char)*start))
    return NULL;
  return strtod(start, &number_end) < 0x1p62 && number_end == end ? start : NULL;
}

bool folded_is_line(const char *line) { return find_count(line, strchr(line, '\0')); }

// py-spy writes "name (file:line)", or with no line "name (file.py)".
static void split_source(struct profile *profile, char *frame, struct profile_location *location) {
  char *open = strstr(frame, " ("), *close = strchr(frame, '\0') - 1;
  if (!open || open == frame || *close != ')' || text_starts_with(frame, "thread (")) return;
  *close = '\0';
  char *colon = strrchr(open, ':');
  uint64_t line = 0;
  bool has_line = colon && text_to_number(colon + 1, &line);
  if (!has_line && fnmatch("*.py", open, 0) && fnmatch(" (<*>", open, 0)) {
    *close = ')';
    return;
  }
  if (has_line) *colon = '\0';
  *open = '\0';
  location->file = profile_add_name(profile, open + 2);
  location->line = MIN(line, UINT32_MAX);
}

// FlameGraph's scripts and async-profiler mark a frame's kind, as in "read_[k]".
static uint32_t add_location(struct importer *importer, char *frame) {
  struct profile_location location = {0};
  if (!fnmatch("?*_\\[[kjiw01]\\]", frame, 0)) {
    char *mark = strrchr(frame, '_');
    if (mark[2] == 'k') location.place.module = importer_module(importer, "[kernel]", 0);
    *mark = '\0';
  }
  split_source(importer->profile, frame, &location);
  location.name = profile_add_name(importer->profile, frame);
  return profile_add_location(importer->profile, location);
}

static bool push_frame(struct folded *folded, char *frame) {
  uint32_t id = interner_keep(&folded->frames, frame, strlen(frame));
  if (!id || !VECTOR_RESERVE(&folded->locations, id + (size_t)1))
    return error_out_of_memory(folded->importer->error);
  uint32_t *location = &folded->locations.items[id];
  *location = *location ?: add_location(folded->importer, frame);
  return importer_push(folded->importer, *location);
}

static bool read_line(struct folded *folded, char *line, const char *count_text) {
  struct importer *importer = folded->importer;
  uint64_t count;
  if (!text_to_number(count_text, &count)) count = (uint64_t)(strtod(count_text, NULL) + 0.5);
  char *end = line + (count_text - line);
  while (end > line && isblank((unsigned char)end[-1])) end--;
  *end = '\0';
  folded->lines++;
  folded->lines_with_two_counts += find_count(line, end) != NULL;
  line += strspn(line, " \t");
  for (char *frame; (frame = strsep(&line, ";"));)
    if (*frame && !push_frame(folded, frame)) return false;
  if (!importer_take_stack(importer, false, &folded->key.stack)) return false;
  if (!folded->key.event || !count) return true;
  profile_add_sample(importer->profile, folded->key, count, 0);
  importer->profile->samples += count;
  return true;
}

static bool read_lines(struct folded *folded) {
  struct importer *importer = folded->importer;
  const char *name = importer->input->name;
  AUTO_TEXT_LINES struct text_lines lines = {.input = importer->input};
  for (char *line; (line = text_lines_next(&lines));) {
    if (text_lines_is_comment(line)) continue;
    const char *count = find_count(line, strchr(line, '\0'));
    if (count) {
      if (!read_line(folded, line, count)) return false;
    } else if (lines.is_unfinished && folded->lines) {
      log_line("warning: %s is cut off in its last line; using the others", name);
    } else {
      return error_set(importer->error,
                       "line %" PRIu64
                       " of %s does not end in a count; write folded stacks as "
                       "`main;parse 12`",
                       lines.number, name);
    }
  }
  enum { LEAST_LINES = 3 };  // Fewer may all end in a name with a number.
  if (folded->lines >= LEAST_LINES && folded->lines_with_two_counts == folded->lines)
    return error_set(importer->error,
                     "%s has two counts in each line, as a diff has; give each of the two profiles",
                     name);
  return text_lines_check(&lines, importer->error);
}

bool folded_import(struct importer *importer) {
  struct profile_event event = {.name = profile_add_name(importer->profile, "samples")};
  struct folded folded = {importer, .key = {.event = importer_event(importer, event)}};
  folded.key.thread = importer_thread(importer, (struct profile_task){0}, (struct profile_task){0});
  bool is_read = read_lines(&folded);
  interner_deinit(&folded.frames);
  VECTOR_FREE(&folded.locations);
  return is_read;
}
