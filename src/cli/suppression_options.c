#include "src/cli/suppression_options.h"

#include <ctype.h>
#include <errno.h>

#include "src/base/file.h"
#include "src/base/text.h"

enum { MAX_FILE_BYTES = 1024 * 1024 };

static void add(struct suppressions *suppressions, const struct arguments *arguments,
                const char *pattern) {
  if (text_starts_with(pattern, "leak:")) pattern += strlen("leak:");
  pattern += strspn(pattern, " \t");
  if (!*pattern)
    arguments_fail(arguments, "%s has an empty pattern; give a part of a name", arguments->flag);
  if (!suppressions_add(suppressions, pattern))
    arguments_fail(arguments, "there is no memory for the suppressions; give fewer");
}

void suppression_options_take_pattern(struct suppressions *suppressions,
                                      const struct arguments *arguments) {
  add(suppressions, arguments, optarg);
}

void suppression_options_take_file(struct suppressions *suppressions,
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
    line += strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > line && isspace((unsigned char)end[-1]);)
      *--end = '\0';
    if (*line == '{')
      arguments_fail(arguments, "%s is in Valgrind's format; give lines such as leak:NAME", optarg);
    if (*line && *line != '#') add(suppressions, arguments, line);
  }
}
