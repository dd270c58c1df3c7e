#include "src/config/config_file.h"

#include <endian.h>
#include <errno.h>
#include <unistr.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/config/text_config.h"

// Windows calls this encoding "Unicode", and starts it with a mark.
static bool is_utf16(const struct buffer *bytes) {
  return text_starts_with((char *)bytes->data, "\xff\xfe") ||
         text_starts_with((char *)bytes->data, "\xfe\xff");
}

static bool encode_text(struct buffer *bytes, const char *path, struct buffer *encoded,
                        struct error *error) {
  if (!is_utf16(bytes))
    return text_config_encode((char *)bytes->data, bytes->size, path, encoded, error);
  buffer_append(bytes, &(uint16_t){0}, sizeof(uint16_t));
  uint16_t *units = (uint16_t *)bytes->data;
  size_t count = bytes->size / sizeof *units, length;
  for (size_t i = 1; bytes->data[0] == 0xfe && i < count; i++) units[i] = be16toh(units[i]);
  AUTO_FREE char *text = (char *)u16_to_u8(units + 1, count - 1, NULL, &length);
  if (!text || bytes->failed || bytes->size % sizeof *units)
    return error_set(error, "%s is not valid UTF-16; save it as UTF-8", path);
  return text_config_encode(text, length - 1, path, encoded, error);
}

Pb__TraceConfig *config_file_load(const char *path, bool is_text, struct error *error) {
  AUTO_BUFFER struct buffer bytes = {0}, encoded = {0};
  bool is_stdin = !strcmp(path, "-");
  if (!(is_stdin ? file_read_fd(&bytes, MAX_CONFIG_BYTES + 1, STDIN_FILENO)
                 : file_read(&bytes, MAX_CONFIG_BYTES + 1, "%s", path))) {
    error_set(error, "cannot read %s: %s; give the path of a session config", path,
              strerror(errno));
    return NULL;
  }
  if (is_stdin) path = "stdin";
  if (bytes.size > MAX_CONFIG_BYTES) {
    error_set(error, "%s is over 1 MiB, the limit for a config; give a smaller one", path);
    return NULL;
  }
  if (is_text && !encode_text(&bytes, path, &encoded, error)) return NULL;
  const struct buffer *binary = is_text ? &encoded : &bytes;
  Pb__TraceConfig *config = pb__trace_config__unpack(NULL, binary->size, binary->data);
  if (config && (is_text || config->n_data_sources)) return config;
  pb__trace_config__free_unpacked(config, NULL);
  error_set(error, "%s is no binary session config with a data source; if it is text, add --txt",
            path);
  return NULL;
}
