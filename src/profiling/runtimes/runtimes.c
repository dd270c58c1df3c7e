#include "src/profiling/runtimes/runtimes.h"

#include "src/base/clock.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/hotspot/hotspot.h"
#include "src/profiling/runtimes/python/weave.h"
#include "src/profiling/unwind/batch.h"
#include "src/profiling/unwind/walk.h"

struct all_runtimes {
  struct runtimes base;
  struct unwinder *unwinder;
  struct runtime_findings *findings;
  struct python_codes python_codes;
  struct python_weaver weaver;
  uint32_t unread_python;  // A location, or zero until it is needed.
  uint64_t checked_v8;     // The serial of the last process with V8, in this batch.
  struct hotspot hotspot;
};

static struct module_context *context_of(const struct all_runtimes *all) {
  return &all->unwinder->cache.context;
}

static void begin_batch(struct runtimes *base, struct runtime_findings *findings) {
  struct all_runtimes *all = (struct all_runtimes *)base;
  all->findings = findings;
  all->checked_v8 = 0;
  python_codes_sweep(&all->python_codes, context_of(all));
  hotspot_begin_batch(&all->hotspot, findings);
}

// Points the walk at the mapping of an address. False unless its file holds a runtime.
static bool enter(const struct all_runtimes *all, const struct address_space *space,
                  uint64_t address, struct walk *walk) {
  *walk = (struct walk){all->unwinder, .view = {context_of(all), .space = space}};
  return walk_enter(walk, address) && walk->view.mapping->file && walk->view.module->image &&
         walk->view.module->image->runtime.kind;
}

static void tell_of_python(struct all_runtimes *all, const struct module_view *view,
                           bool was_sampled) {
  uint64_t bias;
  if (!module_find_bias(view, &bias)) return;
  struct found_python found = {view->space->owner.pid, address_space_find_vdso(view->space),
                               view->mapping->file->identity_hash,
                               python_build_place(view->module->image->runtime.python, bias),
                               was_sampled};
  VECTOR_EACH (told, &all->findings->pythons) {
    if (told->pid != found.pid || told->build.runtime != found.build.runtime) continue;
    told->was_sampled |= was_sampled;
    return;
  }
  (void)VECTOR_PUSH(&all->findings->pythons, found);
}

static void tell_of_other_python(struct all_runtimes *all, const struct image_runtime *runtime) {
  AUTO_BUFFER struct buffer note = {0};
  runtime_findings_add_note(
      all->findings, buffer_format(&note,
                                   "stacks of Python %u.%u have only native frames; we read those "
                                   "of 3.8 to 3.14",
                                   runtime->major, runtime->python.minor));
}

// A Node that has just started may be about to make its map.
static void check_javascript_names(struct all_runtimes *all, const struct unwind_job *job) {
  const struct address_space *space = job->sample.space;
  if (job->time_ns < space->owner.started_at_ns + NS_PER_S / 2 ||
      all->checked_v8 == space->owner.serial)
    return;
  all->checked_v8 = space->owner.serial;
  if (jit_code_lacks_names(&all->unwinder->cache, space)) {
    runtime_findings_add_note(all->findings,
                              "JavaScript functions have no names, since Node writes no map of its "
                              "code; start it with NODE_OPTIONS=\"" NODE_NAMING_FLAGS
                              "\", or through `tperf record --`");
  }
}

static void look(struct runtimes *base, const struct address_space *space, uint64_t address) {
  struct all_runtimes *all = (struct all_runtimes *)base;
  struct walk walk;
  context_of(all)->sampled_at_ns = 0;
  if (!enter(all, space, address, &walk)) return;
  const struct image_runtime *runtime = &walk.view.module->image->runtime;
  if (runtime->kind == RUNTIME_PYTHON) tell_of_python(all, &walk.view, false);
  if (runtime->kind == RUNTIME_OTHER_PYTHON) tell_of_other_python(all, runtime);
  if (runtime->kind == RUNTIME_HOTSPOT) hotspot_look(&all->hotspot, &walk.view);
}

static enum runtime_step step(struct runtimes *base, struct walk *walk, struct unwound *result) {
  return hotspot_step(&((struct all_runtimes *)base)->hotspot, walk, result);
}

static bool confirm(struct runtimes *base) {
  return hotspot_confirm(&((struct all_runtimes *)base)->hotspot);
}

static void weave(struct runtimes *base, const struct unwind_job *job, struct unwound *result) {
  struct all_runtimes *all = (struct all_runtimes *)base;
  struct module_context *context = context_of(all);
  struct walk walk;
  struct python_weaving weaving = {{&all->python_codes, .context = context},
                                   .chain = job->python_chain};
  if (enter(all, job->sample.space, all->unwinder->runtime_address, &walk)) {
    const struct image_runtime *runtime = &walk.view.module->image->runtime;
    if (runtime->kind == RUNTIME_V8) check_javascript_names(all, job);
    if (runtime->kind == RUNTIME_OTHER_PYTHON) tell_of_other_python(all, runtime);
    if (runtime->kind != RUNTIME_PYTHON && !job->python_chain.left) return;
    if (runtime->kind == RUNTIME_PYTHON && job->python_chain.left <= sizeof(struct python_record))
      tell_of_python(all, &walk.view, true);
  }
  if (!job->may_have_python) return;
  all->unread_python = all->unread_python
                           ?: source_function_add_label(&context->definitions, MARKER_MODULE_PATH,
                                                        "[unread Python frames]", ROLE_PLAIN);
  weaving.reading.process_serial = job->sample.space->owner.serial;
  weaving.unread_location = all->unread_python;
  python_weave(&all->weaver, &weaving, result);
}

static void clear(struct runtimes *base, bool is_all) {
  struct all_runtimes *all = (struct all_runtimes *)base;
  hotspot_clear(&all->hotspot, is_all);
  if (!is_all) return;
  python_codes_clear(&all->python_codes, context_of(all));
  python_weaver_deinit(&all->weaver);
  definitions_retire(&context_of(all)->definitions, all->unread_python);
  all->unread_python = 0;
}

static void destroy(struct runtimes *base) {
  clear(base, true);
  free(base);
}

struct runtimes *runtimes_create(struct unwinder *unwinder) {
  static const struct runtime_operations operations = {begin_batch, look,  step,   confirm,
                                                       weave,       clear, destroy};
  struct all_runtimes *all = malloc(sizeof *all);
  if (all) *all = (struct all_runtimes){{&operations}, unwinder, .hotspot.cache = &unwinder->cache};
  return (struct runtimes *)all;
}
