#include "src/profiling/jit/jit_dump_reader.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"

// How far a record's time and a sample's, each turned into a real time, may be apart.
#define SLACK_NS (NS_PER_MS / 10)
#define MAX_ANSWER_BYTES (256 * MIB)
enum { MAX_CHUNKS_PER_BATCH = 16 };

const struct mapping *jit_dump_reader_find(const struct address_space *space) {
  for (const struct mapping *each = space->mappings; each < space->mappings + space->count;
       each++) {
    if (each->file && strstr(each->file->path, ".dump") &&
        jit_dump_is_named_so(each->file->path, space->owner.inner_pid))
      return each;
  }
  return NULL;
}

// A time that cannot be right, as in a time namespace, only says that it came since the last
// reading.
static void take_events(struct jit_code *jit, const struct space_owner *owner, int fd) {
  struct jit_dump_code *dump = &jit->dump;
  AUTO_BUFFER struct buffer events = {0};
  if (fd < 0 || lseek(fd, 0, SEEK_SET) || !file_read_fd(&events, MAX_ANSWER_BYTES, fd)) return;
  uint64_t now_ns = clock_ns(CLOCK_REALTIME), to_real_ns = now_ns - clock_ns(CLOCK_MONOTONIC);
  size_t old_bytes = dump->history.present.bytes;
  struct jit_event event;
  for (struct cursor rest = cursor_over(events.data, events.size);
       cursor_read(&rest, &event, sizeof event);) {
    uint64_t time_ns = event.time_ns + to_real_ns;
    bool is_timed =
        event.time_ns && time_ns <= now_ns && time_ns + NS_PER_S >= owner->started_at_ns;
    struct time_bounds moment = {time_ns - SLACK_NS, time_ns + SLACK_NS};
    if (!is_timed) moment = (struct time_bounds){dump->known_until_ns, now_ns};
    jit_history_name(&dump->history, event, cursor_string(&rest), moment);
    dump->known_until_ns = MAX(dump->known_until_ns, moment.earliest_ns);
  }
  jit->context->loaded_bytes +=
      dump->history.present.bytes - MIN(old_bytes, dump->history.present.bytes);
}

void jit_dump_reader_catch_up(struct jit_code *jit, const struct address_space *space) {
  struct jit_dump_code *dump = &jit->dump;
  if (dump->read_in_batch == jit->context->batch || dump->is_bad || jit->module->must_wait) return;
  dump->read_in_batch = jit->context->batch;
  struct module_view view = {jit->context, .space = space, .mapping = jit_dump_reader_find(space)};
  enum jit_dump_state state = view.mapping ? JIT_DUMP_HAS_MORE : JIT_DUMP_BUFFERED;
  for (int i = 0; i < MAX_CHUNKS_PER_BATCH && state == JIT_DUMP_HAS_MORE; i++) {
    struct file_request request;
    struct file_reply reply;
    uint64_t began_at_ns = clock_ns(CLOCK_REALTIME);
    file_request_init(&request, FILE_READ_JIT_DUMP, &space->owner, view.mapping);
    request.offset = dump->history.read_bytes;
    AUTO_CLOSE int events = module_ask(&view, &request, &reply);
    if (reply.status != FILE_OK) return;
    take_events(jit, &space->owner, events);
    dump->history.read_bytes = reply.key.size;
    state = reply.count;
    if (state == JIT_DUMP_CURRENT) dump->known_until_ns = began_at_ns;
  }
  dump->is_bad = state == JIT_DUMP_BAD;
  if (dump->is_bad)
    log_line("the jitdump of process %d is damaged, and is read no further", space->owner.pid);
}
