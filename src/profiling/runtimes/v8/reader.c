#include <fnmatch.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/runtimes/v8/build.h"
#include "src/profiling/runtimes/v8/frames.h"
#include "src/profiling/unwind/batch.h"
#include "src/profiling/unwind/derived_rules.h"

#define IDLE_NS (30 * NS_PER_S)
#define ALL_BYTES (4 * V8_MAX_HEAP_BYTES)

struct v8_process {
  struct v8_frames frames;
  struct module_view library;  // Only for the present batch, and with no module.
  uint64_t used_at_ns;
  bool has_ended;
};

struct v8_reader {
  struct runtime_reader base;
  struct hash_map processes;  // By serial.
  // Of the present batch:
  const struct address_space *last_space;
  struct v8_process *last_process;  // That of the last space. Null if we cannot read its V8.
};

static bool is_interpreter(const char *name) {
  return text_starts_with(name, V8_INTERPRETER_BUILTIN);
}

static bool is_continuation(const struct code_site *site) {
  return site->is_return && site->address == site->symbol->start &&
         strstr(site->name, "InterpreterEnterAt");
}

// The deoptimizer has the frames that it builds return to the start of a builtin.
static bool is_landing(const struct image *image, uint64_t address) {
  const struct symbol *symbol = image_find(image, IMAGE_SYMBOLS, address);
  return symbol && symbol->start == address &&
         !fnmatch("Builtins_@(*InterpreterEnterAt|ContinueTo|BaselineOutOfLinePrologueDeopt)*",
                  (const char *)image_part(image, IMAGE_NAMES) + symbol->name, FNM_EXTMATCH);
}

static enum frame_role find_role(const struct code_site *site) {
  if (is_interpreter(site->name) && !v8_layout_of(&site->image->runtime).is_known)
    return ROLE_PLAIN;
  // The namespaces v8 and node, with their lambdas and const methods.
  return fnmatch("@(Builtins_|_Z?(Z)N?(K)@(2v8|4node))*", site->name, FNM_EXTMATCH) ? ROLE_PLAIN
                                                                                    : ROLE_RUNTIME;
}

// Two builtins make and end the frame of baseline code, so the frame that they have is never
// theirs.
static bool find_rule_without_cfi(const struct code_site *site, struct rule *rule) {
  const struct symbol *symbol = site->symbol;
  if (!text_starts_with(site->name, "Builtins_")) return false;
  *rule = site->is_return ? (struct rule){.kind = RULE_FRAME_POINTER}
                          : derived_rules_find_in_jit(site->view, symbol->start | UINT64_C(1) << 62,
                                                      symbol->start, symbol->size, site->address);
  if (strstr(site->name, "BaselineOutOfLinePrologue") || !strcmp(site->name, V8_LEAVING_BUILTIN))
    rule->kind = RULE_UNKNOWN_CALLER;
  if (rule->kind == RULE_FRAME_POINTER && (is_interpreter(site->name) || is_continuation(site)) &&
      v8_layout_of(&site->image->runtime).is_known)
    rule->kind = RULE_INTERPRETER_FRAME;
  return true;
}

static bool ask(struct v8_process *process, const struct memory_range *ranges, size_t count,
                uint8_t *out, bool *has_gaps) {
  process->has_ended =
      process->has_ended || !module_read_memory(&process->library, ranges, count, out, has_gaps);
  return !process->has_ended;
}

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  struct v8_process *process = CONTAINER_OF(memory, struct v8_process, frames.heap.memory);
  bool has_gaps;
  return ask(process, &(struct memory_range){address, REMOTE_PAGE_BYTES}, 1, page, &has_gaps) &&
         !has_gaps;
}

static bool read_uncached(struct v8_heap *heap, const struct memory_range *ranges, size_t count,
                          uint8_t *out) {
  bool has_gaps = true;
  bool is_alive = ask((struct v8_process *)heap, ranges, count, out, &has_gaps);
  heap->memory.failed |= has_gaps;
  return is_alive;
}

// The program may be a small file beside the library, and V8 may map its builtins a second time.
static const struct mapping *find_library(const struct address_space *space) {
  const struct mapping *largest = NULL;
  for (const struct mapping *each = space->mappings; each < space->mappings + space->count;
       each++) {
    if (each->file && each->file->memory && each->file->memory_runtime == RUNTIME_ID(v8) &&
        (!largest || each->end - each->start > largest->end - largest->start))
      largest = each;
  }
  return largest;
}

static struct v8_process *add_process(struct v8_reader *v8, struct module_view view) {
  uint64_t bias;
  view.module = module_cache_find(v8->base.cache, view.space, view.mapping);
  const struct image *image = view.module ? view.module->image : NULL;
  if (!image || image->runtime.runtime != RUNTIME_ID(v8) || !module_find_bias(&view, &bias))
    return NULL;
  struct v8_layout layout = v8_layout_of(&image->runtime);
  if (layout.bytecode_sizes) layout.bytecode_sizes += bias;
  struct v8_process *process = layout.is_known ? malloc(sizeof *process) : NULL;
  if (!process || !hash_map_put(&v8->processes, view.space->owner.serial, process))
    return free(process), NULL;
  *process = (struct v8_process){
      .frames.heap = {{.fetch = fetch}, read_uncached, layout, .reader = &v8->base}};
  return process;
}

static struct v8_process *process_of(struct v8_reader *v8, const struct address_space *space) {
  if (space == v8->last_space) return v8->last_process;
  struct module_view view = {&v8->base.cache->context, .space = space, find_library(space)};
  struct v8_process *process = NULL;
  if (view.mapping)
    process = hash_map_get(&v8->processes, view.space->owner.serial) ?: add_process(v8, view);
  if (process) {
    process->library = view;
    process->frames.heap.space = space;
    process->used_at_ns = view.context->now_ns;
    v8->base.findings->needs_prompt_read = true;
  }
  v8->last_space = space;
  return v8->last_process = process;
}

static void report_process(struct runtime_reader *reader, const struct module_view *view,
                           bool was_sampled) {
  struct v8_layout layout = v8_layout_of(&view->module->image->runtime);
  if (!layout.is_known) return;
  reader->findings->needs_prompt_read = true;
  runtime_findings_add(
      reader->findings,
      (struct found_runtime){view->space->owner.pid, address_space_find_vdso(view->space),
                             view->mapping->file->identity_hash, view->module->image->runtime,
                             was_sampled});
}

static void attach(struct runtime_reader *reader, const struct module_view *view) {
  report_process(reader, view, false);
}

// Nothing holds the memory of a process that ended before we came to it, so a young one gets no
// note.
static void note_sample(struct runtime_reader *reader, const struct module_view *view,
                        const struct unwind_job *job, const struct unwound *stack UNUSED) {
  struct v8_layout layout = v8_layout_of(&view->module->image->runtime);
  bool is_read = process_of((struct v8_reader *)reader, view->space);
  if (!job->runtime_copy.size || !is_read) report_process(reader, view, true);
  if (is_read || job->time_ns < view->space->owner.started_at_ns + NS_PER_S / 2) return;
  if (!layout.is_known && jit_code_lacks_names(reader->cache, view->space)) {
    runtime_findings_add_note(reader->findings,
                              "stacks of this build of V8 %u.%u have only native frames; we read "
                              "those of Node " V8_NODE_VERSIONS
                              ". Start another with --perf-basic-prof "
                              "--interpreted-frames-native-stack",
                              layout.major, layout.minor);
  } else if (layout.is_known && view->mapping->file->memory_runtime &&
             !view->mapping->file->memory) {
    runtime_findings_add_note(reader->findings,
                              "stacks of Node have no JavaScript frames, since we may not read its "
                              "memory; use sudo, or grant CAP_SYS_PTRACE");
  }
}

static enum runtime_step step(struct runtime_reader *reader, struct walk *walk) {
  struct v8_process *process = process_of((struct v8_reader *)reader, walk->view.space);
  if (!process) return STEP_NOT_OURS;
  size_t old_bytes = process->frames.heap.bytes;
  enum runtime_step result = v8_frames_step(&process->frames, walk);
  return process->frames.heap.bytes == old_bytes || walk_has_time(walk) ? result : STEP_ENDS_STACK;
}

static enum runtime_step add_at_frame_pointer(struct runtime_reader *reader, struct walk *walk,
                                              bool is_interpreter) {
  const struct image *image = walk->view.module->image;
  if (image && image->runtime.runtime != RUNTIME_ID(v8)) return STEP_NOT_OURS;
  struct v8_process *process = process_of((struct v8_reader *)reader, walk->view.space);
  if (process) return v8_frames_add_at_frame_pointer(&process->frames, walk, is_interpreter);
  if (!is_interpreter || v8_frames_find_type(walk)) return STEP_NOT_OURS;
  return v8_frames_add_unread(walk) ? STEP_TAKEN : STEP_ENDS_STACK;
}

static bool drop_if_idle(void *value, void *oldest_ns) {
  struct v8_process *process = value;
  if (process->used_at_ns >= *(uint64_t *)oldest_ns) return false;
  v8_frames_clear(&process->frames);
  free(process);
  return true;
}

static void begin_batch(struct runtime_reader *reader) {
  struct v8_reader *v8 = (struct v8_reader *)reader;
  uint64_t now_ns = reader->cache->context.now_ns, oldest_ns = now_ns - MIN(IDLE_NS, now_ns);
  v8->last_space = NULL;
  hash_map_remove_if(&v8->processes, drop_if_idle, &oldest_ns);
  size_t bytes = 0;
  struct v8_process *process;
  HASH_MAP_EACH (process, &v8->processes) {
    struct v8_heap *heap = &process->frames.heap;
    remote_memory_forget(&heap->memory);
    v8_codes_begin_batch(heap);
    process->has_ended = false;  // Or it was the helper that failed.
    if (heap->bytes > V8_MAX_HEAP_BYTES * 3 / 4 || bytes + heap->bytes > ALL_BYTES)
      v8_frames_clear(&process->frames);
    bytes += heap->bytes;
  }
}

static void clear(struct runtime_reader *reader, bool is_all UNUSED) {
  struct v8_reader *v8 = (struct v8_reader *)reader;
  v8->last_space = NULL;
  hash_map_remove_if(&v8->processes, drop_if_idle, &(uint64_t){UINT64_MAX});
  hash_map_deinit(&v8->processes);
}

const struct reader_operations v8_reader = {
    .bytes = sizeof(struct v8_reader),
    .find_role = find_role,
    .is_landing = is_landing,
    .find_rule_without_cfi = find_rule_without_cfi,
    .attach = attach,
    .begin_batch = begin_batch,
    .step = step,
    .add_at_frame_pointer = add_at_frame_pointer,
    .note_sample = note_sample,
    .clear = clear,
};
