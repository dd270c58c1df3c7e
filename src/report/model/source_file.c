#include "src/report/model/source_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/profiling/frames/short_name.h"

enum { MAX_SOURCE_BYTES = 64 * 1024 * 1024, TAB_COLUMNS = 4, MAX_LINE_BYTES = 400 };

#define DOUBT_OF_CONTENTS \
  "it lacks the function or its lines; give the right folder with --source-dir"
#define DOUBT_OF_FOLDER \
  "the trace does not say from which folder that path starts; give it with --source-dir"

struct search {
  struct source_file *file;
  const char *wanted;
  struct buffer fallback;  // The path of the first file of which there was a doubt.
  const char *fallback_doubt;
};

// A trace may name anything, such as a device.
static bool load(struct source_file *file, const char *path) {
  struct stat status;
  file->lines.count = 0;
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

static bool is_in_word(char byte) {
  return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

static bool has_word(const struct buffer *text, const char *word, size_t length) {
  const char *start = (const char *)text->data, *end = start + text->size;
  for (const char *at = start; (at = memmem(at, end - at, word, length)); at++)
    if ((at == start || !is_in_word(at[-1])) && !is_in_word(at[length])) return true;
  return false;
}

// Any word of the name will do, since compilers and runtimes add their own. A name such as
// <module> or anonymous@main.js:12:5 has none of the source's.
static bool names_function(const struct source_file *file) {
  AUTO_BUFFER struct buffer base = {0};
  const char *name = short_name(file->clues.function ?: "", NAME_BASE, &base);
  if (!is_in_word(*name) || strchr(name, '@')) return true;
  for (size_t length; *name; name += length ?: 1) {
    for (length = 0; is_in_word(name[length]);) length++;
    if (length && has_word(&file->text, name, length)) return true;
  }
  return false;
}

static bool has_line(const struct source_file *file) {
  return file->clues.line <= file->lines.count;
}

static bool fits(const struct source_file *file) { return has_line(file) && names_function(file); }

// For the file that was just loaded. True if the search is over.
static bool settle(struct search *search, const char *doubt) {
  if (doubt && !search->fallback_doubt) {
    buffer_format(&search->fallback, "%s", (const char *)search->file->path.data);
    search->fallback_doubt = doubt;
  }
  return !doubt;
}

static bool load_from(struct source_file *file, const char *folder, size_t length,
                      const char *end) {
  return load(file,
              buffer_format(&file->path, "%.*s/%s", (int)length, folder, end + (*end == '/')));
}

// Many projects have a utils.py, and so have the libraries that they use. So a file that shares
// only its name with the trace's path gives way to the one at that path, if that has not changed.
static bool shares_only_name(const struct search *search, const char *end) {
  struct stat original;
  return *search->wanted == '/' && end == strrchr(search->wanted, '/') &&
         !stat(search->wanted, &original) && S_ISREG(original.st_mode) &&
         timespec_ns(original.st_mtim) <= (search->file->clues.ran_at_ns ?: UINT64_MAX);
}

static bool search_folder(struct search *search, const char *folder, size_t length) {
  for (const char *end = search->wanted; *end; end = strchrnul(end + 1, '/')) {
    if (!shares_only_name(search, end) && load_from(search->file, folder, length, end) &&
        settle(search, fits(search->file) ? NULL : DOUBT_OF_CONTENTS))
      return true;
  }
  return false;
}

// A build that hides its folder leaves paths that are relative to it, and the binary is most often
// there or below it.
static bool search_build(struct search *search) {
  const char *binary = search->file->clues.binary;
  if (!binary || *binary != '/') return false;
  const char *last = strrchr(binary, '/');
  for (const char *slash = last; slash > binary; slash = memrchr(binary, '/', slash - binary)) {
    if (load_from(search->file, binary, slash - binary, search->wanted) && fits(search->file)) {
      AUTO_FREE char *plain = realpath((const char *)search->file->path.data, NULL);
      if (plain) buffer_format(&search->file->path, "%s", plain);
      return true;
    }
  }
  return search_folder(search, binary, last - binary);
}

static bool search_path(struct search *search) {
  struct source_file *file = search->file;
  bool is_relative = *search->wanted != '/';
  if (is_relative && search_build(search)) return true;
  if (!load(file, buffer_format(&file->path, "%s", search->wanted))) return false;
  // A macro may have made the function's name, so only a file that we have guessed must have it.
  if (!is_relative) return settle(search, has_line(file) ? NULL : DOUBT_OF_CONTENTS);
  return settle(search, fits(file) ? DOUBT_OF_FOLDER : DOUBT_OF_CONTENTS);
}

bool source_file_open(struct source_file *file, const char *path, const char *folders) {
  struct search search = {file, .wanted = path};
  bool is_found = false;
  for (const char *colon; !is_found && (colon = strchr(folders, ':')); folders = colon + 1)
    is_found = search_folder(&search, folders, colon - folders);
  is_found = is_found || search_path(&search);
  if (!is_found) {
    const char *last_resort = search.fallback_doubt ? (const char *)search.fallback.data : NULL;
    buffer_format(&file->path, "%s", last_resort ?: path);
    file->lines.count = 0;
    is_found = last_resort && load(file, last_resort);
    file->doubt = search.fallback_doubt;
  }
  buffer_deinit(&search.fallback);
  return is_found;
}

void source_file_warn_of_doubt(const struct source_file *file) {
  if (file->doubt)
    log_line("warning: %s may not be the file that ran, since %s", file->path.data, file->doubt);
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
