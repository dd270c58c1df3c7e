#include "src/profiling/common/stop_lookup.h"

#include <stdio.h>

#include "src/base/handle.h"
#include "src/profiling/common/module_symbols.h"
#include "src/tracing/wire.h"

enum { MAX_FRAMES = 500 * 1000, WRITE_RETRY_MS = 5 };

struct question {
  uint64_t address;
  uint32_t frame;
};

struct lookup_questions {
  uint32_t mapping;
  VECTOR(struct question) questions;
  bool is_asked;
  struct buffer answers;
  size_t written_bytes;  // Of the answers.
};

static struct frame_table *table_of(const struct stop_lookup *lookup) {
  return lookup->notes->output->table;
}

static const struct lookup_module *module_of(const struct stop_lookup *lookup, uint32_t mapping) {
  return hash_map_get(&table_of(lookup)->lookup_modules, mapping);
}

static const char *path_of(const struct stop_lookup *lookup, uint32_t mapping) {
  uint32_t path = frame_table_mapping(table_of(lookup), mapping)->path;
  return (const char *)frame_table_string(table_of(lookup), path)->bytes;
}

void stop_lookup_add(struct stop_lookup *lookup, uint32_t id) {
  const struct frame *frame = frame_table_frame(table_of(lookup), id);
  const struct lookup_module *module = module_of(lookup, frame->mapping);
  if (!module || lookup->frame_count >= MAX_FRAMES ||
      !(module->source == LOOKUP_JIT_MAP ? !frame_table_string(table_of(lookup), frame->name)->size
                                         : !lookup->frames->hides_inlined) ||
      !VECTOR_RESERVE(&lookup->is_asked, id + (size_t)1) || lookup->is_asked.items[id]) {
    return;
  }
  struct lookup_questions *set = hash_map_get(&lookup->by_mapping, frame->mapping);
  if (!set) {
    set = calloc(1, sizeof *set);
    if (!set || !hash_map_put(&lookup->by_mapping, frame->mapping, set)) {
      free(set);
      return;
    }
    set->mapping = frame->mapping;
  }
  if (!VECTOR_PUSH(&set->questions, (struct question){frame->address, id})) return;
  lookup->is_asked.items[interner_retain(&table_of(lookup)->frames, id)] = true;
  // A long name counts for more, since the frame keeps it in memory.
  lookup->frame_count += 1 + frame_table_string(table_of(lookup), frame->name)->size / KIB;
}

static bool put_answer(const struct stop_lookup *lookup, const struct lookup_questions *set,
                       struct cursor *answers, struct buffer *packet) {
  struct address_answer answer;
  if (!address_query_next_answer(answers, set->questions.count, &answer)) return false;
  const struct frame *frame =
      frame_table_frame(table_of(lookup), set->questions.items[answer.index].frame);
  const char *own_name = (const char *)frame_table_string(table_of(lookup), frame->name)->bytes;
  if (*own_name) answer.lines[answer.count - 1].function = own_name;
  module_symbols_add(packet, frame->address, answer.lines, answer.count);
  return true;
}

// False if the writer had no room. The next call goes on from there.
static bool write_answers(struct stop_lookup *lookup, struct lookup_questions *set) {
  struct interned_output *output = lookup->notes->output;
  uint32_t build_id = frame_table_mapping(output->table, set->mapping)->build_id;
  const char *stand_in = lookup->missing_build_id ?: "";
  AUTO_BUFFER struct buffer packet = {0};
  while (set->written_bytes < set->answers.size) {
    struct cursor answers = cursor_at(set->answers.data, set->answers.size, set->written_bytes);
    const struct interned *id = build_id ? frame_table_string(output->table, build_id) : NULL;
    size_t start = module_symbols_begin(&packet, path_of(lookup, set->mapping),
                                        id ? (const void *)id->bytes : stand_in,
                                        id ? id->size : strlen(stand_in));
    bool is_sound = true;
    while (is_sound && answers.left && packet.size < MODULE_SYMBOLS_PACKET_BYTES)
      is_sound = put_answer(lookup, set, &answers, &packet);
    wire_end(&packet, start);
    // Straight to the writer, since a packet that is tried again is no loss to the sequence.
    if (!packet.failed && !output->writer->write(output->writer, packet.data, packet.size))
      return output->writer->is_closed;
    output->writer->commit(output->writer);
    set->written_bytes = is_sound ? set->answers.size - answers.left : set->answers.size;
  }
  return true;
}

static void end_query(struct stop_lookup *lookup, struct buffer *answers) {
  handle_close(lookup->poll);
  lookup->poll = NULL;
  address_query_finish(&lookup->query, answers);
}

static void advance(uv_timer_t *timer);

static struct lookup_questions *current(const struct stop_lookup *lookup) {
  return lookup->remaining.items[lookup->remaining.count - 1];
}

static void collect_answers(struct stop_lookup *lookup, const char *problem) {
  struct lookup_questions *set = current(lookup);
  if (*problem && module_of(lookup, set->mapping)->source == LOOKUP_DWARF) {
    trace_notes_say(lookup->notes, "inline frames and lines are missing for %s: %s",
                    path_of(lookup, set->mapping), problem);
  }
  end_query(lookup, &set->answers);
  uv_timer_start(lookup->timer, advance, 0, 0);
}

static void on_reply(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct stop_lookup *lookup = poll->data;
  struct file_reply reply;
  address_query_read_reply(&lookup->query, &reply);
  collect_answers(lookup, reply.problem);
}

static void on_check(uv_timer_t *timer) {
  struct stop_lookup *lookup = timer->data;
  uint64_t now_ms = uv_now(timer->loop);
  if (helper_hangs_in_cache(&lookup->query.helper, &lookup->progress)) {
    end_query(lookup, NULL);
    current(lookup)->is_asked = false;
    uv_timer_start(timer, advance, 0, 0);
    return;
  }
  if (now_ms < lookup->query_deadline_ms) {
    uv_timer_start(timer, on_check, MIN(lookup->query_deadline_ms - now_ms, CACHE_CHECK_MS), 0);
    return;
  }
  AUTO_BUFFER struct buffer problem = {0};
  collect_answers(lookup,
                  buffer_format(&problem, "its DWARF takes longer to read than the stop allows; %s",
                                lookup->remedy));
}

static int compare_addresses(const void *left, const void *right) {
  return COMPARE(((const struct question *)left)->address,
                 ((const struct question *)right)->address);
}

static bool ask(struct stop_lookup *lookup, struct lookup_questions *set, uint64_t time_ms) {
  const struct lookup_module *module = module_of(lookup, set->mapping);
  VECTOR_SORT(&set->questions, compare_addresses);
  AUTO_BUFFER struct buffer addresses = {0};
  VECTOR_EACH (question, &set->questions)
    buffer_append(&addresses, &question->address, sizeof question->address);
  struct file_request request;
  file_request_init(&request,
                    module->source == LOOKUP_DWARF ? FILE_FIND_LINES : FILE_FIND_JIT_NAMES,
                    &module->owner, &module->mapping);
  request.key = module->key;
  request.splits_names = !lookup->frames->hides_runtimes;
  snprintf(request.symbol_folders, sizeof request.symbol_folders, "%s",
           lookup->frames->symbol_folders);
  if (address_query_start(&lookup->query, &request, &module->mapping, &addresses))
    lookup->poll = handle_new_poll(lookup->timer->loop, lookup->query.helper.socket, lookup);
  if (lookup->poll) {
    uv_poll_start(lookup->poll, UV_READABLE, on_reply);
    lookup->query_deadline_ms = uv_now(lookup->timer->loop) + time_ms;
    lookup->progress = UINT64_MAX;
    uv_timer_start(lookup->timer, on_check, MIN(time_ms, CACHE_CHECK_MS), 0);
    return true;
  }
  end_query(lookup, NULL);
  return false;
}

static void advance(uv_timer_t *timer) {
  struct stop_lookup *lookup = timer->data;
  uv_update_time(timer->loop);
  for (; lookup->remaining.count && uv_now(timer->loop) < lookup->deadline_ms;
       lookup->remaining.count--) {
    struct lookup_questions *set = current(lookup);
    // A huge file must leave time for the others.
    uint64_t left_ms = lookup->deadline_ms - uv_now(timer->loop);
    if (!set->is_asked) {
      set->is_asked = true;
      if (ask(lookup, set, left_ms * (lookup->remaining.count > 1 ? 6 : 9) / 10)) return;
    }
    if (!write_answers(lookup, set)) {
      uv_timer_start(timer, advance, WRITE_RETRY_MS, 0);
      return;
    }
    buffer_deinit(&set->answers);
  }
  if (lookup->remaining.count) {
    trace_notes_say(lookup->notes,
                    "inline frames and lines are missing for %zu files, for lack of time; %s, or "
                    "run `tperf symbolize`",
                    lookup->remaining.count, lookup->remedy);
  }
  address_query_deinit(&lookup->query);
  lookup->on_done(lookup);
}

// With no build id to go by, the importer applies a module's lines to every mapping of its path.
static bool is_ambiguous(const struct frame_table *table, uint32_t id) {
  const struct frame_mapping *mapping = frame_table_mapping(table, id);
  for (uint32_t other = 1; !mapping->build_id && other <= table->mappings.ids.highest; other++) {
    if (other != id && interner_get(&table->mappings, other) &&
        frame_table_mapping(table, other)->path == mapping->path) {
      return true;
    }
  }
  return false;
}

static int compare_sizes(const void *left, const void *right) {
  return COMPARE((*(struct lookup_questions *const *)left)->questions.count,
                 (*(struct lookup_questions *const *)right)->questions.count);
}

bool stop_lookup_write(struct stop_lookup *lookup, uv_loop_t *loop, uint64_t stopped_at_ms,
                       uint32_t timeout_ms) {
  lookup->timer = handle_new_timer(loop, lookup);
  if (!lookup->timer) return false;
  struct lookup_questions *set;
  HASH_MAP_EACH (set, &lookup->by_mapping) {
    if (set->questions.count && module_of(lookup, set->mapping)->source &&
        !is_ambiguous(table_of(lookup), set->mapping)) {
      (void)VECTOR_PUSH(&lookup->remaining, set);
    }
  }
  VECTOR_SORT(&lookup->remaining, compare_sizes);
  // The host gives up at its time-out, and what is still in our buffers by then is lost.
  lookup->deadline_ms = stopped_at_ms + timeout_ms * UINT64_C(7) / 10;
  uv_timer_start(lookup->timer, advance, 0, 0);
  return true;
}

void stop_lookup_end_now(struct stop_lookup *lookup) {
  lookup->deadline_ms = 0;
  if (lookup->poll) collect_answers(lookup, "");
}

void stop_lookup_deinit(struct stop_lookup *lookup) {
  end_query(lookup, NULL);
  address_query_deinit(&lookup->query);
  handle_close(lookup->timer);
  struct lookup_questions *set;
  HASH_MAP_EACH (set, &lookup->by_mapping) {
    VECTOR_EACH (question, &set->questions) frame_table_release(table_of(lookup), question->frame);
    VECTOR_FREE(&set->questions);
    buffer_deinit(&set->answers);
  }
  hash_map_free_all(&lookup->by_mapping);
  VECTOR_FREE(&lookup->remaining);
  VECTOR_FREE(&lookup->is_asked);
}
