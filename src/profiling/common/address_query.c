#include "src/profiling/common/address_query.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/file.h"

bool address_query_start(struct address_query *query, struct file_request *request,
                         const struct mapping *mapping, const struct buffer *addresses) {
  request->offset = query->question_bytes = addresses->size;
  query->data = memfd_create("questions", MFD_CLOEXEC);
  if (!addresses->failed && file_write_all(query->data, addresses->data, addresses->size) &&
      file_request_send(&query->helper, request, mapping, query->data)) {
    query->is_running = true;
    return true;
  }
  helper_stop(&query->helper);
  close_at(&query->data);
  return false;
}

void address_query_read_reply(struct address_query *query, struct file_reply *reply) {
  struct passed_fds fds;
  query->has_reply =
      fd_passing_receive(query->helper.socket, reply, sizeof *reply, &fds) == sizeof *reply;
  if (!query->has_reply) {
    *reply = (struct file_reply){0};
    file_reply_fail(reply, FILE_BAD, "its DWARF is damaged or too large");
  }
  fd_passing_close(&fds);
  reply->problem[sizeof reply->problem - 1] = '\0';
  reply->missing.size = MIN(reply->missing.size, MAX_BUILD_ID_BYTES);
}

void address_query_finish(struct address_query *query, struct buffer *answers) {
  if (!query->is_running) return;
  if (!query->has_reply) helper_stop(&query->helper);
  query->is_running = query->has_reply = false;
  off_t start = (off_t)query->question_bytes;
  struct stat status;
  if (answers && !fstat(query->data, &status) && status.st_size > start) {
    size_t size = MIN(status.st_size - start, MAX_ANSWER_BYTES);
    uint8_t *room = buffer_room(answers, size);
    ssize_t got = room ? pread(query->data, room, size, start) : 0;
    answers->size += MAX(got, 0);
  }
  close_at(&query->data);
}

void address_query_deinit(struct address_query *query) {
  address_query_finish(query, NULL);
  helper_stop(&query->helper);
}

bool address_query_next_answer(struct cursor *answers, size_t address_count,
                               struct address_answer *answer) {
  answer->index = cursor_u32(answers);
  answer->count = cursor_u32(answers);
  if (answer->index >= address_count || !answer->count || answer->count > MAX_INLINE_DEPTH)
    return false;
  for (struct source_line *line = answer->lines; line < answer->lines + answer->count; line++) {
    *line = (struct source_line){.folder = "", .line = cursor_u32(answers)};
    line->start_line = cursor_u32(answers);
    line->function = cursor_string(answers);
    line->file = cursor_string(answers);
  }
  return !answers->failed;
}
