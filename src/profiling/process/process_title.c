#include "src/profiling/process/process_title.h"

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/process/process.h"

// A read costs as much as a few samples, so it comes after the first two of these, or the third.
// The second grows while the title stays the same.
enum { LEAST_SAMPLES = 16, LEAST_INTERVAL_MS = 50, MOST_INTERVAL_MS = 1000, READS_PER_STEP = 2 };

void process_title_reset(struct process_title *title) {
  buffer_deinit(&title->words);
  *title = (struct process_title){0};
}

static void set_words(struct process *process, const void *words, size_t size) {
  struct buffer copy = {0};
  if (!buffer_append(&copy, words, size) || !buffer_append(&copy, "", 1)) {
    buffer_deinit(&copy);
    return;
  }
  if (!buffer_equals(&copy, &process->title.words)) process->named_in_epoch = 0;
  buffer_deinit(&process->title.words);
  process->title.words = copy;
}

static const struct thread *main_thread_of(const struct process *process) {
  const struct thread *thread;
  LIST_FOREACH(thread, &process->threads, sibling_link)
  if (thread->tid == process->pid) break;
  return thread;
}

// A title is one string, and seldom the program's name.
static bool looks_like_command(const struct process *process) {
  const char *first = (const char *)process->cmdline.data;
  const struct thread *thread = main_thread_of(process);
  return strlen(first) + 1 < process->cmdline.size ||
         (thread && !strchr(first, ' ') &&
          text_starts_with(text_last_path_part(first), thread->name));
}

static bool is_from_start(const struct process *process, struct process_context *context) {
  AUTO_BUFFER struct buffer parents = {0};
  return looks_like_command(process) ||
         (process->parent && proc_read_cmdline(&context->proc, process->parent, &parents) &&
          buffer_equals(&parents, &process->cmdline));
}

static bool ends_word(uint8_t byte) { return !byte || strchr(" :,", byte); }

// The length of the whole words with which both start.
static size_t common_length(const struct buffer *left, const struct buffer *right) {
  size_t length = 0;
  for (size_t at = 0; at < MIN(left->size, right->size); at++) {
    bool has_ended = ends_word(left->data[at]) && ends_word(right->data[at]);
    if (has_ended && at && !ends_word(left->data[at - 1])) length = at;
    if (!has_ended && left->data[at] != right->data[at]) break;
  }
  return length;
}

// A server that is seldom busy is nearly always read while it says that it is idle, which is not
// what its samples are of.
static size_t length_before_idle(const struct buffer *title) {
  static const char *const words[] = {"idle", "waiting", "sleeping", "ready"};
  const char *text = (const char *)title->data;
  size_t length = 0;
  for (size_t at = 0; at < title->size; at++) {
    if (ends_word(text[at]) || (at && !ends_word(text[at - 1]))) continue;
    const char *word = text + at + strspn(text + at, "[(");
    for (size_t i = 0; i < COUNT_OF(words); i++)
      if (!strncasecmp(word, words[i], strlen(words[i])) && strchr(" :,])", word[strlen(words[i])]))
        return length;
    length = at + strcspn(text + at, " :,");
  }
  return length;
}

// With no words left, the process is called by its program.
static void keep_start(struct process *process, struct process_context *context,
                       const struct buffer *text, size_t length) {
  if (length) return set_words(process, text->data, length);
  AUTO_FREE char *program = proc_file_read_link(&context->proc, process->pid, "exe");
  if (program) set_words(process, program, strlen(program));
  if (!process->title.words.size) set_words(process, text->data, text->size - 1);
}

static void take_title(struct process *process, struct process_context *context,
                       const struct buffer *text) {
  struct process_title *title = &process->title;
  if (buffer_equals(text, &title->words)) return;
  if (title->is_from_start || !title->words.size) {
    title->is_from_start = false;
    return keep_start(process, context, text, length_before_idle(text));
  }
  title->is_corrected = true;
  keep_start(process, context, &title->words, common_length(&title->words, text));
}

// /proc shows a later moment, by which the process may have run another program.
static bool is_same_program(const struct process *process, struct process_context *context) {
  const struct thread *thread = main_thread_of(process);
  struct proc_stat stat;
  return thread && proc_read_stat(&context->proc, process->pid, process->pid, &stat) &&
         !strcmp(stat.name, thread->name) && !context->look_ahead(context, process->pid, NULL);
}

static bool is_due(struct process_title *title, uint64_t time_ns) {
  uint64_t interval_ms = ++title->samples_since_read >= LEAST_SAMPLES
                             ? LEAST_INTERVAL_MS * (1 + title->equal_reads / READS_PER_STEP)
                             : MOST_INTERVAL_MS;
  interval_ms = MIN(interval_ms, MOST_INTERVAL_MS);
  return time_ns >= title->read_at_ns + interval_ms * NS_PER_MS;
}

void process_title_follow(struct process *process, struct process_context *context,
                          uint64_t time_ns) {
  struct process_title *title = &process->title;
  if (!process->is_cmdline_read || !process->cmdline.size || process->stalls ||
      (title->words.size && !title->is_stale && !is_due(title, time_ns)))
    return;
  AUTO_BUFFER struct buffer text = {0};
  uint64_t stalls = context->proc.stalls;
  if (!title->words.size && is_from_start(process, context)) {
    title->is_from_start = true;
    set_words(process, process->cmdline.data, process->cmdline.size - 1);
  } else if (!title->words.size || title->is_stale) {
    take_title(process, context, &process->cmdline);
  } else if (proc_read_cmdline(&context->proc, process->pid, &text) &&
             !buffer_equals(&text, &title->words) && is_same_program(process, context)) {
    take_title(process, context, &text);
  }
  title->equal_reads =
      buffer_equals(&text, &title->words) && !title->is_corrected ? title->equal_reads + 1 : 0;
  if (context->proc.stalls != stalls && !process->stalls++)
    context->on_first_stall(context, process->pid);
  title->is_stale = false;
  title->samples_since_read = 0;
  title->read_at_ns = time_ns;
}
