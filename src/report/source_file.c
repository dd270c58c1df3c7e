#include "src/report/source_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"

enum { MAX_SOURCE_BYTES = 64 * 1024 * 1024, TAB_COLUMNS = 4, MAX_LINE_BYTES = 400 };

// A trace may name anything, such as a device.
static bool try(struct source_file *file, const char *path) {
  struct stat status;
  AUTO_CLOSE int fd = !stat(path, &status) && S_ISREG(status.st_mode)
                          ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                          : -1;
  if (fd < 0 || !file_read_fd(&file->text, MAX_SOURCE_BYTES, fd)) return false;
  file->changed_at_ns = timespec_ns(status.st_mtim);
  char *rest = (char *)file->text.data;
  rest += text_starts_with(rest, TEXT_BYTE_ORDER_MARK) ? strlen(TEXT_BYTE_ORDER_MARK) : 0;
  while (rest && VECTOR_PUSH(&file->lines, rest)) strsep(&rest, "\n");
  return !rest;
}

bool source_file_open(struct source_file *file, const char *path, const char *folders) {
  for (const char *colon; (colon = strchr(folders, ':')); folders = colon + 1) {
    for (const char *end = path; *end; end = strchrnul(end + 1, '/'))
      if (try(file, buffer_format(&file->path, "%.*s/%s", (int)(colon - folders), folders,
                                  end + (*end == '/'))))
        return true;
  }
  return try(file, buffer_format(&file->path, "%s", path));
}

void source_file_deinit(struct source_file *file) {
  buffer_deinit(&file->path);
  buffer_deinit(&file->text);
  VECTOR_FREE(&file->lines);
}

char *source_file_line(const struct source_file *file, uint32_t number) {
  AUTO_BUFFER struct buffer line = {0};
  const char *at = number && number <= file->lines.count ? file->lines.items[number - 1] : "";
  for (; *at && strcmp(at, "\r") != 0 && line.size < MAX_LINE_BYTES; at++)
    buffer_append(&line, *at == '\t' ? "    " : at,
                  *at == '\t' ? TAB_COLUMNS - line.size % TAB_COLUMNS : 1);
  return buffer_append_string(&line, line.size < MAX_LINE_BYTES ? "" : "…")
             ? text_for_terminal((char *)line.data)
             : NULL;
}
