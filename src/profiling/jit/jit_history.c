#include "src/profiling/jit/jit_history.h"

#include "src/base/buffer.h"
#include "src/base/clock.h"

#define MAX_PRESENT_BYTES (256 * MIB)  // In memory, where a short line takes ten times its size.
enum { MAX_FORMER = 16384 };           // A search may have to read them all.
enum { LOOKS_OF_A_LOG = 2 };

static void forget(struct jit_history *history, struct named_range *function) {
  if (history->on_forget) history->on_forget(history, function);
  free(function);
}

static void forget_oldest(struct jit_history *history, size_t count) {
  if (!count) return;
  struct former_function *former = history->former.items;
  history->forgotten_until_ns = former[count - 1].replaced_by_ns;
  for (size_t i = 0; i < count; i++) {
    history->former_bytes -= named_range_bytes(former[i].function);
    forget(history, former[i].function);
  }
  history->former.count -= count;
  memmove(former, former + count, history->former.count * sizeof *former);
}

static void on_replaced(struct range_map *map, struct named_range *function) {
  struct jit_history *history = CONTAINER_OF(map, struct jit_history, present);
  if (history->former.count == MAX_FORMER) forget_oldest(history, MAX_FORMER / 2);
  struct former_function former = {function->start, function->size, history->last_line_by_ns,
                                   function};
  if (VECTOR_PUSH(&history->former, former)) {
    history->former_bytes += named_range_bytes(function);
  } else {
    history->forgotten_until_ns = history->last_line_by_ns;
    forget(history, function);
  }
}

void jit_history_deinit(struct jit_history *history) {
  range_map_clear(&history->present);
  forget_oldest(history, history->former.count);
  VECTOR_FREE(&history->former);
}

bool jit_looks_show_rewrite(const struct jit_map_look *looks, size_t count) {
  for (size_t i = 1; i < count; i++) {
    const struct jit_map_look *before = &looks[i - 1];
    if (before->size && (looks[i].size < before->size || looks[i].inode != before->inode))
      return true;
  }
  return false;
}

// When the last write before a look was made, given that it was after some time. A file's time
// comes from a clock that lags by a tick or two, and on some file systems has only seconds. One
// that does not fit what we saw was set by a program or by another machine.
static struct time_bounds last_write(const struct jit_map_look *look, uint64_t after_ns) {
  uint64_t modified_ns = look->modified_ns;
  uint64_t by_ns = modified_ns + (modified_ns % NS_PER_S ? 20 * NS_PER_MS : 2 * NS_PER_S);
  if (modified_ns > look->first_seen_ns || by_ns < after_ns)
    return (struct time_bounds){after_ns, look->first_seen_ns};
  return (struct time_bounds){MAX(after_ns, modified_ns), MIN(look->first_seen_ns, by_ns)};
}

void jit_history_restart(struct jit_history *history, const struct jit_map_look *look) {
  jit_history_deinit(history);
  history->read_bytes = history->log_since_ns = history->whole_looks = 0;
  // Between two readings, the file may have held anything.
  history->forgotten_until_ns = last_write(look, history->unread_after_ns).latest_ns;
}

static bool add_function(struct jit_history *history, const struct jit_line *line,
                         struct time_bounds written, struct function_extent whole) {
  history->last_line_by_ns = written.latest_ns;
  if (history->present.bytes > MAX_PRESENT_BYTES)
    range_map_remove(&history->present, line->start, line->size);  // An old name must not stay.
  struct named_range *function = history->present.bytes > MAX_PRESENT_BYTES
                                     ? NULL
                                     : range_map_add(&history->present, line->start, line->size,
                                                     line->name, line->name_length);
  if (!function) return false;
  function->named_at = written;
  function->whole = whole.size ? whole : (struct function_extent){line->start, .size = line->size};
  return true;
}

size_t jit_history_add(struct jit_history *history, struct cursor text,
                       const struct jit_map_look *looks, size_t count) {
  const struct jit_map_look *look = looks, *last = looks + count - 1;
  uint64_t text_end = history->read_bytes + text.left, after_ns = history->unread_after_ns;
  size_t refused = 0;
  history->present.on_remove = on_replaced;
  for (struct jit_line line; jit_map_next_line(&text, &line);) {
    uint64_t line_start = history->read_bytes;
    history->read_bytes = text_end - text.left;
    for (; look < last && look->size < history->read_bytes; look++) {
      after_ns = MAX(after_ns, look->last_seen_ns);
      history->whole_looks -= look->size > line_start;
    }
    if (look->size == history->read_bytes && ++history->whole_looks == LOOKS_OF_A_LOG)
      history->log_since_ns = look->first_seen_ns;
    after_ns = MIN(after_ns, look->first_seen_ns);  // The clock may have been set back.
    struct time_bounds written = last_write(look, after_ns);
    written.latest_ns = MAX(written.latest_ns, history->forgotten_until_ns);
    if (history->read_bytes < look->size) written.earliest_ns = after_ns;
    refused += line.is_bad ||
               (line.size && !add_function(history, &line, written, (struct function_extent){0}));
  }
  history->unread_after_ns = text.left ? after_ns : last->last_seen_ns;
  return refused;
}

// A function with lines is several ranges, one after another. They are all taken up first, since
// the new place may overlap the old.
static void move(struct jit_history *history, struct jit_event event, struct time_bounds moment) {
  AUTO_BUFFER struct buffer parts = {0};
  for (const struct named_range *part = range_map_find(&history->present, event.moved_from);
       part && part->start - event.moved_from < event.size;
       part = range_map_find(&history->present, part->start + part->size)) {
    buffer_append(&parts, (uint64_t[]){part->start - event.moved_from, part->size}, 16);
    buffer_append_string(&parts, part->name);
  }
  range_map_remove(&history->present, event.moved_from, event.size);
  range_map_remove(&history->present, event.start, event.size);
  for (struct cursor rest = cursor_over(parts.data, parts.size);
       rest.at && rest.left && !parts.failed;) {
    uint64_t offset = cursor_u64(&rest), size = cursor_u64(&rest);
    const char *name = cursor_string(&rest);
    add_function(history, &(struct jit_line){false, event.start + offset, size, name, strlen(name)},
                 moment, event.whole);
  }
}

void jit_history_name(struct jit_history *history, struct jit_event event, const char *name,
                      struct time_bounds moment) {
  history->present.on_remove = on_replaced;
  history->last_line_by_ns = moment.latest_ns = MAX(moment.latest_ns, history->last_line_by_ns);
  if (event.moved_from) return move(history, event, moment);
  add_function(history, &(struct jit_line){false, event.start, event.size, name, strlen(name)},
               moment, event.whole);
}

// False if the function was surely named after the moment.
static bool consider(struct jit_finding *finding, struct named_range *function,
                     struct time_bounds moment) {
  if (function->named_at.earliest_ns > moment.latest_ns) return false;
  finding->is_sure |= function->named_at.latest_ns <= moment.earliest_ns;
  if (finding->function) {
    finding->is_ambiguous |= strcmp(finding->function->name, function->name) != 0;
  } else {
    finding->function = function;
  }
  return true;
}

struct jit_finding jit_history_find(const struct jit_history *history, uint64_t address,
                                    struct time_bounds moment) {
  struct jit_finding finding = {0};
  struct named_range *present = range_map_find(&history->present, address);
  if (present && consider(&finding, present, moment) && finding.is_sure) return finding;
  size_t first = FIRST_INDEX_WHERE(i, history->former.count,
                                   history->former.items[i].replaced_by_ns > moment.earliest_ns);
  for (size_t i = first; i < history->former.count && !finding.is_ambiguous; i++) {
    const struct former_function *former = &history->former.items[i];
    if (address - former->start < former->size && !consider(&finding, former->function, moment))
      break;
  }
  finding.is_ambiguous |= !finding.is_sure && history->forgotten_until_ns > moment.earliest_ns;
  if (finding.is_ambiguous) finding.function = NULL;
  finding.may_be_named_later = !finding.function && !finding.is_ambiguous &&
                               (!history->log_since_ns || moment.latest_ns < history->log_since_ns);
  return finding;
}
