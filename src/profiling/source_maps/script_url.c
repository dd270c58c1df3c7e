#include "src/profiling/source_maps/script_url.h"

#include <ctype.h>

#include "src/base/text.h"

void script_url_decode(char *text) {
  for (const char *at = text; *at; at++) {
    bool is_escape = *at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
    long byte = is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : 0;
    *text++ = (char)(byte ?: *at);
    if (byte) at += 2;
  }
  *text = '\0';
}

bool script_url_has_scheme(const char *url) {
  const char *end = url;
  while (isalnum((uint8_t)*end) || (*end && strchr("+-.", *end))) end++;
  return isalpha((uint8_t)*url) && *end == ':';
}

// From the slash that follows the scheme and any host.
static const char *path_part(const char *url) {
  const char *rest = strchr(url, ':') + 1;
  return text_starts_with(rest, "//") ? strchrnul(rest + 2, '/') : rest;
}

static char *copy_decoded(const char *text, const char *enders) {
  char *copy = strndup(text, strcspn(text, enders));
  if (copy) script_url_decode(copy);
  return copy;
}

char *script_url_to_path(const char *name) {
  return strncasecmp(name, "file:/", strlen("file:/")) ? strdup(name)
                                                       : copy_decoded(path_part(name), "?#");
}

// Removes the parts "." and "..", in place. A relative path keeps those that lead out of it.
static char *without_dots(char *path) {
  if (!path) return NULL;
  char *start = path + (*path == '/'), *out = start;
  size_t depth = 0;
  for (const char *part = start, *end; *part; part = end + (*end == '/')) {
    end = strchrnul(part, '/');
    size_t length = end - part;
    bool goes_up = length == 2 && text_starts_with(part, "..");
    if (goes_up && depth) {
      out = memrchr(start, '/', out - start) ?: start;
      depth--;
    } else if (length > (*part == '.') && !(goes_up && start > path)) {
      if (out > start) *out++ = '/';
      out = (char *)memmove(out, part, length) + length;
      depth += !goes_up;
    }
  }
  *out = '\0';
  return path;
}

char *script_url_resolve(const char *base, const char *url) {
  if (script_url_has_scheme(url)) {
    if (!strncasecmp(url, "file:/", strlen("file:/"))) return without_dots(script_url_to_path(url));
    const char *path = path_part(url);
    if (*path != '/' || text_starts_with(url, "http")) return strdup(url);
    return without_dots(copy_decoded(path + 1, "?"));
  }
  AUTO_FREE char *relative = copy_decoded(url, "?");
  int folder_bytes = *url == '/' ? 0 : (int)(text_last_path_part(base) - base);
  char *path;
  return relative && asprintf(&path, "%.*s%s", folder_bytes, base, relative) >= 0
             ? without_dots(path)
             : NULL;
}
