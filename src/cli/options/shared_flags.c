#include "src/cli/options/shared_flags.h"

#include <ctype.h>
#include <errno.h>

#include "src/base/file.h"
#include "src/base/text.h"

enum { MAX_FILE_BYTES = 1024 * 1024 };

void shared_flags_take_frames(struct frame_options *frames, const struct arguments *arguments) {
  if (arguments_is(arguments, "symbol-dir"))
    arguments_folder(arguments, frames->symbol_folders, sizeof frames->symbol_folders);
  if (arguments_is(arguments, "no-inline")) frames->hides_inlined = true;
  if (arguments_is(arguments, "no-runtimes")) frames->hides_runtimes = true;
  if (arguments_is(arguments, "no-tasks")) frames->hides_tasks = true;
}

void shared_flags_take_session(struct session_options *options, const struct arguments *arguments) {
  if (arguments_is(arguments, "out")) options->output = optarg;
  if (arguments_is(arguments, "time")) options->duration_ms = arguments_duration_ms(arguments);
  if (arguments_is(arguments, "wait")) options->waits_for_descendants = true;
  if (arguments_is(arguments, "kill-after"))
    options->kill_after_ms = arguments_duration_ms(arguments);
  if (arguments_is(arguments, "quiet")) options->is_quiet = true;
}

void shared_flags_take_labels(struct labels *labels, const struct arguments *arguments) {
  struct error error;
  if (arguments_is(arguments, "label") && !labels_add(labels, optarg, &error))
    arguments_fail(arguments, "%s", error.message);
}

void shared_flags_take_globs(own_globs *globs, const struct arguments *arguments) {
  if (!arguments_is(arguments, "mine")) return;
  size_t count = 0;
  while ((*globs)[count]) count++;
  if (!*optarg) arguments_fail(arguments, "--mine is empty; give a glob such as 'src/*'");
  if (count == MAX_OWN_GLOBS)
    arguments_fail(arguments, "--mine is given over %d times; use wider globs", MAX_OWN_GLOBS);
  (*globs)[count] = optarg;
}

static char *trim(char *text) {
  text += strspn(text, " \t");
  for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
    *--end = '\0';
  return text;
}

static void add_suppression(struct suppressions *suppressions, const struct arguments *arguments,
                            char *pattern) {
  // A single colon ends the kind, and two end a namespace.
  char *colon = strncasecmp(pattern, "leak", 4) ? NULL : pattern + 4 + strspn(pattern + 4, " \t");
  if (colon && *colon == ':' && (colon[1] != ':' || colon[2] == ':')) pattern = colon + 1;
  pattern = trim(pattern);
  if (!*pattern)
    arguments_fail(arguments, "%s has an empty pattern; give a part of a name", arguments->flag);
  if (!suppressions_add(suppressions, pattern))
    arguments_fail(arguments, "there is no memory for the suppressions; give fewer");
}

// Names have such marks too, as in {lambda()#2}, but never beside a blank.
static void cut_comment(char *line) {
  for (char *at = line; *at; at++) {
    bool follows_blank = at == line || isspace((unsigned char)at[-1]);
    if ((*at == '#' && (follows_blank || !at[1] || isspace((unsigned char)at[1]))) ||
        (follows_blank && text_starts_with(at, "//"))) {
      *at = '\0';
      return;
    }
  }
}

// The file is in LeakSanitizer's format.
static void add_suppression_file(struct suppressions *suppressions,
                                 const struct arguments *arguments) {
  AUTO_BUFFER struct buffer text = {0};
  if (!file_read(&text, MAX_FILE_BYTES + 1, "%s", optarg))
    arguments_fail(arguments, "cannot read %s: %s; give a file with lines such as leak:NAME",
                   optarg, strerror(errno));
  char *rest = (char *)text.data;
  if (text.size > MAX_FILE_BYTES || strlen(rest) < text.size)
    arguments_fail(arguments, "%s is over 1 MiB, or is not text; save the suppressions as UTF-8",
                   optarg);
  rest += text_starts_with(rest, TEXT_BYTE_ORDER_MARK) ? strlen(TEXT_BYTE_ORDER_MARK) : 0;
  for (char *line; (line = strsep(&rest, "\r\n"));) {
    cut_comment(line);
    line = trim(line);
    if (!strcmp(line, "{"))
      arguments_fail(arguments, "%s is in Valgrind's format; give lines such as leak:NAME", optarg);
    if (*line) add_suppression(suppressions, arguments, line);
  }
}

void shared_flags_take_suppressions(struct suppressions *suppressions,
                                    const struct arguments *arguments) {
  if (arguments_is(arguments, "suppress")) add_suppression(suppressions, arguments, trim(optarg));
  if (arguments_is(arguments, "suppressions")) add_suppression_file(suppressions, arguments);
}
