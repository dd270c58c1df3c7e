#include "src/profiling/jit/jit_dump_file.h"

#include <inttypes.h>

#include "src/base/file.h"
#include "src/profiling/helper/requested_file.h"
#include "src/profiling/jit/jit_dump.h"
#include "src/profiling/jit/jit_map.h"
#include "src/profiling/runtimes/runtimes.h"

#define CHUNK_BYTES (16 * MIB)
enum { BUFFER_STEP_BYTES = 1024 };

int jit_dump_file_open(const struct file_request *request, const struct passed_fds *fds,
                       struct file_reply *reply) {
  struct file_request any_version = *request;
  any_version.operation = FILE_IDENTIFY;
  any_version.in_use_at_ns = UINT64_MAX;
  int fd = requested_file_open(&any_version, fds, reply);
  if (reply->key.is_run_only) close_at(&fd);
  return fd;
}

// Reads on from `offset`, which it advances. A runtime may not have written the header yet.
static enum jit_dump_state read_chunk(int fd, uint64_t size, uint64_t *offset,
                                      jit_event_visitor *visit, void *context) {
  uint8_t header[JIT_DUMP_HEADER_BYTES];
  if (pread(fd, header, sizeof header, 0) != sizeof header) return JIT_DUMP_BUFFERED;
  struct jit_dump dump = jit_dump_read_header(cursor_over(header, sizeof header));
  dump.line_shift = runtimes_jit_line_shift;
  *offset = MAX(*offset, dump.first_record);
  if (!dump.first_record || size < *offset) return JIT_DUMP_BAD;
  size_t wanted = MIN(size - *offset, CHUNK_BYTES);
  AUTO_FREE uint8_t *bytes = malloc(wanted + 1);
  ssize_t got = bytes ? pread(fd, bytes, wanted, (off_t)*offset) : -1;
  if (got < 0) return JIT_DUMP_BUFFERED;
  struct cursor records = cursor_over(bytes, got);
  bool is_sound = jit_dump_read(&dump, &records, *offset, visit, context);
  *offset += got - records.left;
  if (!is_sound || records.left == CHUNK_BYTES) return JIT_DUMP_BAD;
  if (wanted == CHUNK_BYTES) return JIT_DUMP_HAS_MORE;
  // A full buffer may happen to end with a record.
  return records.left || size % BUFFER_STEP_BYTES == 0 || *offset == dump.first_record
             ? JIT_DUMP_BUFFERED
             : JIT_DUMP_CURRENT;
}

static void add_event(void *out, struct jit_event event, const char *name) {
  buffer_append(out, &event, sizeof event);
  buffer_append_string(out, name);
}

int jit_dump_file_read(const struct file_request *request, const struct passed_fds *fds,
                       struct file_reply *reply) {
  AUTO_CLOSE int fd = jit_dump_file_open(request, fds, reply);
  AUTO_BUFFER struct buffer events = {0};
  uint64_t offset = request->offset;
  reply->count =
      fd < 0 ? JIT_DUMP_BUFFERED : read_chunk(fd, reply->key.size, &offset, add_event, &events);
  reply->key.size = offset;
  if (!events.size) return -1;
  int answer = events.failed ? -1 : file_in_memory("jit-dump", events.data, events.size);
  if (answer < 0) file_reply_fail(reply, FILE_MISSING, "there was no memory to read it");
  return answer;
}

static void add_line(void *text, struct jit_event event, const char *name) {
  buffer_append_format(text, "%" PRIx64 " %" PRIx64 " %s\n", event.start, event.size, name);
}

void jit_dump_file_as_map(const struct file_request *request, const struct passed_fds *fds,
                          struct buffer *text) {
  struct file_reply reply = {0};
  AUTO_CLOSE int fd = jit_dump_file_open(request, fds, &reply);
  enum jit_dump_state state = fd < 0 ? JIT_DUMP_BAD : JIT_DUMP_HAS_MORE;
  for (uint64_t offset = 0; state == JIT_DUMP_HAS_MORE && text->size < MAX_JIT_MAP_BYTES;)
    state = read_chunk(fd, reply.key.size, &offset, add_line, text);
  // What was not read may name the same addresses otherwise.
  if (state == JIT_DUMP_HAS_MORE || text->failed) buffer_clear(text);
}
