#include "src/profiling/unwind/jit_code.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/symbols/jit_map.h"

// A function's notes are its locations, by address, and its name under this key.
enum { NAME_KEY = 0 };

static void on_remove(void *context, struct named_range *function) {
  definitions_retire_all(&((struct module_context *)context)->definitions, &function->notes);
}

struct module *jit_code_create(struct module_context *context) {
  struct module *module = calloc(1, sizeof *module);
  struct jit_code *jit = calloc(1, sizeof *jit);
  if (!module || !jit) {
    free(module);
    free(jit);
    return NULL;
  }
  jit->functions = (struct range_map){.on_remove = on_remove, .context = context};
  module->jit = jit;
  return module;
}

static void report(const struct module_view *view, const char *problem) {
  if (view->module->jit->was_reported) return;
  view->module->jit->was_reported = true;
  log_line("perf-%d.map of process %d: %s", view->space->owner.inner_pid, view->space->owner.pid,
           problem);
}

// The text starts with the last bytes that were read before. False if those have changed.
static bool take_text(const struct module_view *view, const char *text, size_t size) {
  struct jit_code *jit = view->module->jit;
  size_t overlap = MIN(jit->read_bytes, sizeof jit->last_read);
  if (size < overlap || memcmp(text, jit->last_read, overlap) != 0) return false;
  size_t old_bytes = jit->functions.bytes;
  struct jit_map_progress progress = jit_map_parse(&jit->functions, text + overlap, size - overlap);
  view->context->loaded_bytes += jit->functions.bytes - MIN(old_bytes, jit->functions.bytes);
  if (progress.bad_lines)
    report(view, "ignoring lines that are not START SIZE NAME, or are too many");
  jit->read_bytes += progress.bytes;
  size_t kept = MIN(jit->read_bytes, sizeof jit->last_read);
  memcpy(jit->last_read, text + overlap + progress.bytes - kept, kept);
  return true;
}

// False if the map must be read again from its start.
static bool read_more(const struct module_view *view) {
  struct jit_code *jit = view->module->jit;
  struct file_request request;
  struct file_reply reply;
  file_request_init(&request, FILE_READ_JIT_MAP, &view->space->owner, NULL);
  request.offset = jit->read_bytes - MIN(jit->read_bytes, sizeof jit->last_read);
  AUTO_CLOSE int copy = module_ask(view, &request, &reply);
  if (*reply.problem) report(view, reply.problem);
  if (reply.status == FILE_BAD) jit->read_in_batch = UINT64_MAX;
  struct stat status;
  if (copy < 0 || fstat(copy, &status)) return true;
  if (jit->read_bytes && (jit->inode != reply.key.inode || !status.st_size)) return false;
  jit->inode = reply.key.inode;
  const char *text = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, copy, 0);
  if (text == MAP_FAILED) return true;
  bool is_same_map = take_text(view, text, status.st_size);
  munmap((void *)text, status.st_size);
  // Otherwise a file with no line ends would be copied for every batch.
  if (status.st_size + request.offset > jit->read_bytes + MIB && is_same_map) {
    report(view, "it has a line of over 1 MiB, and is read no further");
    jit->read_in_batch = UINT64_MAX;
  }
  return is_same_map;
}

// A runtime names code before it runs it, so one reading serves all the samples of a batch.
// False if the names may be out of date.
static bool refresh(const struct module_view *view) {
  struct jit_code *jit = view->module->jit;
  if (jit->read_in_batch >= view->context->batch) return true;
  if (jit->must_wait) return false;
  jit->read_in_batch = view->context->batch;
  if (read_more(view)) return true;
  range_map_clear(&jit->functions);
  jit->read_bytes = 0;
  read_more(view);
  return true;
}

static uint32_t locate(const struct module_view *view, struct named_range *function,
                       uint64_t address) {
  struct definition_writer *definitions = &view->context->definitions;
  struct hash_map *ids = function ? &function->notes : &view->module->names;
  uint32_t id = hash_map_get_id(ids, address);
  if (id) return id;
  uint32_t name = function ? hash_map_get_id(ids, NAME_KEY) : 0;
  if (function && !name) {
    const char *text = demangle(function->name, &view->context->scratch);
    name = definitions_keep_id(definitions, ids, NAME_KEY, definitions_add_name(definitions, text));
  }
  id = definitions_add_location(
      definitions, (struct location_definition){view->module->id, name, .address = address});
  return definitions_keep_id(definitions, ids, address, id);
}

struct rule jit_code_rule(const struct module_view *view, uint64_t pc, bool is_return) {
  uint64_t address = pc - (is_return ? cpu.call_bytes : 0);
  struct named_range *function =
      refresh(view) ? range_map_find(&view->module->jit->functions, address) : NULL;
  struct rule rule = {.kind = RULE_FRAME_POINTER};
  if (function && text_starts_with(function->name, "py::")) {
    cpu_rule_for_python_trampoline(function->size, pc - function->start, &rule);
  }
  rule.location = locate(view, function, address);
  return rule;
}
