#include "src/profiling/jit/jit_reader.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"

// How far a record's time and a sample's, each turned into a real time, may be apart.
#define SLACK_NS (NS_PER_MS / 10)
#define MAX_ANSWER_BYTES (256 * MIB)
enum { MAX_CHUNKS_PER_BATCH = 16 };

static void report(struct jit_code *jit, const struct space_owner *owner, const char *problem) {
  if (jit->was_reported) return;
  jit->was_reported = true;
  log_line("perf-%d.map of process %d: %s", owner->inner_pid, owner->pid, problem);
}

// Each reading starts with some bytes that were read before.
static size_t overlap_of(const struct jit_code *jit) {
  return MIN(jit->history.read_bytes, sizeof jit->last_read);
}

static bool was_rewritten(const struct jit_code *jit, struct cursor text,
                          const struct jit_map_look *looks, size_t count) {
  const struct jit_map_look *last = &looks[count - 1], since[] = {jit->last_look, *last};
  const void *again = cursor_take(&text, overlap_of(jit));
  return jit_looks_show_rewrite(looks, count) || jit_looks_show_rewrite(since, COUNT_OF(since)) ||
         (last->size && last->size == since->size && last->modified_ns != since->modified_ns) ||
         !again || memcmp(again, jit->last_read, overlap_of(jit)) != 0;
}

static void take_text(struct jit_code *jit, const struct space_owner *owner, struct cursor text,
                      const struct jit_map_look *looks, size_t count) {
  struct jit_history *history = &jit->history;
  uint64_t old_read_bytes = history->read_bytes;
  size_t old_bytes = history->present.bytes;
  cursor_take(&text, overlap_of(jit));
  if (jit_history_add(history, text, looks, count))
    report(jit, owner, "ignoring lines that are not START SIZE NAME, or are too many");
  jit->context->loaded_bytes += history->present.bytes - MIN(old_bytes, history->present.bytes);
  cursor_take(&text, history->read_bytes - old_read_bytes);
  memcpy(jit->last_read, text.at - overlap_of(jit), overlap_of(jit));
  jit->last_look = looks[count - 1];
  jit->is_current = text.left <= MIB;
  if (jit->is_current) return;
  // Otherwise a file with no line ends would be copied for every batch.
  report(jit, owner, "it has a line of over 1 MiB, and is read no further");
  jit->read_in_batch = UINT64_MAX;
}

// False if the map must be read again from its start.
static bool read_more(struct jit_code *jit, const struct space_owner *owner) {
  struct file_request request;
  struct file_reply reply;
  file_request_init(&request, FILE_READ_JIT_MAP, owner, NULL);
  request.offset = jit->history.read_bytes - overlap_of(jit);
  AUTO_CLOSE int copy =
      module_ask(&(struct module_view){.context = jit->context}, &request, &reply);
  if (*reply.problem) report(jit, owner, reply.problem);
  if (reply.status == FILE_BAD) jit->read_in_batch = UINT64_MAX;
  jit->is_current = reply.status == FILE_MISSING && (!*reply.problem || !jit->history.read_bytes);
  struct stat status;
  if (copy < 0 || fstat(copy, &status)) return true;
  void *answer = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, copy, 0);
  if (answer == MAP_FAILED) return true;
  struct cursor text = cursor_over(answer, status.st_size);
  const struct jit_map_look *looks = cursor_take_array(&text, reply.count, sizeof *looks);
  bool must_restart = looks && reply.count && was_rewritten(jit, text, looks, reply.count);
  if (must_restart) {
    jit_history_restart(&jit->history, &looks[reply.count - 1]);
    jit->last_look = (struct jit_map_look){0};
  } else if (looks && reply.count) {
    take_text(jit, owner, text, looks, reply.count);
  }
  munmap(answer, status.st_size);
  return !must_restart;
}

bool jit_reader_catch_up(struct jit_code *jit, const struct space_owner *owner, uint64_t time_ns) {
  if (jit->read_in_batch < jit->context->batch &&
      (time_ns >= jit->read_at_ns || clock_ns(CLOCK_REALTIME) < jit->read_at_ns)) {
    if (jit->module->is_over_budget) return false;
    uint64_t began_at_ns = clock_ns(CLOCK_REALTIME);
    jit->read_in_batch = jit->context->batch;
    if (!read_more(jit, owner)) read_more(jit, owner);
    if (jit->is_current) jit->read_at_ns = began_at_ns;
  }
  return jit->is_current || time_ns < jit->read_at_ns;
}

const struct mapping *jit_reader_find_dump(const struct address_space *space) {
  char name[32];
  snprintf(name, sizeof name, "jit-%d.dump", space->owner.inner_pid);
  for (const struct mapping *each = space->mappings; each < space->mappings + space->count; each++)
    if (each->file && !strcmp(text_last_path_part(each->file->path), name)) return each;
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

void jit_reader_catch_up_dump(struct jit_code *jit, const struct address_space *space) {
  struct jit_dump_code *dump = &jit->dump;
  if (dump->read_in_batch == jit->context->batch || dump->is_bad || jit->module->is_over_budget)
    return;
  dump->read_in_batch = jit->context->batch;
  struct module_view view = {jit->context, .space = space, .mapping = jit_reader_find_dump(space)};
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
