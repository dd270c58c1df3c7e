#include <fnmatch.h>

#include "src/base/text.h"
#include "src/profiling/runtimes/python/build.h"
#include "src/profiling/runtimes/python/greenlets.h"
#include "src/profiling/runtimes/python/jit_frames.h"
#include "src/profiling/runtimes/python/weave.h"
#include "src/profiling/unwind/batch.h"
#include "src/profiling/unwind/cfi.h"

struct python_reader {
  struct runtime_reader base;
  struct python_codes codes;
  struct python_weaver weaver;
  struct python_jit jit;
};

// A compiler moves the seldom used part of a function elsewhere. In a stripped file, that part
// shows only by starting with the function's whole frame already made.
static bool is_cold_part_of(struct module *module, uint64_t address, uint64_t function) {
  const struct fde_range *part = image_find_fde(module->image, address);
  const struct fde_range *whole = image_find_fde(module->image, function);
  if (!part || !whole) return false;
  struct rule first = cfi_rule(module, part->start);
  struct rule body = cfi_rule(module, whole->start + whole->size / 2);
  return first.kind == RULE_FROM_SP && body.kind == RULE_FROM_SP &&
         first.base_offset == body.base_offset && first.fp_words == body.fp_words;
}

static enum frame_role find_role(const struct code_site *site) {
  struct python_build build = python_build_of(&site->image->runtime);
  const struct mapped_file *file = site->view->mapping->file;
  const char *name = site->name;
  if (!build.is_known) return ROLE_PLAIN;
  if (text_starts_with(name, "_PyEval_EvalFrameDefault") ||
      (!*name && build.minor < PYTHON_FIRST_WITH_ANCHORS &&
       is_cold_part_of(site->view->module, site->address, build.loop)))
    return ROLE_INTERPRETER_LOOP;
  // A file of another name is a program that has the interpreter linked in.
  bool is_own = !*name || text_starts_with(name + (*name == '_'), "Py") ||
                text_starts_with(name, "_TAIL_CALL_") ||
                (file && !fnmatch(PYTHON_FILE_GLOB, text_last_path_part(file->path), FNM_EXTMATCH));
  return is_own ? ROLE_RUNTIME : ROLE_PLAIN;
}

// For the trampolines of -X perf. On x86-64 one is either `sub $8,%rsp; call; add $8,%rsp; ret` in
// 11 bytes, or `push %rbp; mov; call; pop; ret` in 8, each perhaps after an endbr64. On arm64 it is
// `stp x29, x30, [sp, -16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], 16; ret`.
static bool find_rule_in_jit(const struct named_range *function, uint64_t pc, struct rule *rule) {
  uint64_t size = function->size, offset = pc - function->start;
  bool is_x86 = cpu.return_slot == REGISTER_PC;
  if (!text_starts_with(function->name, "py::")) return false;
  if (is_x86 ? size != 8 && size != 11 && size != 12 && size != 15 : size != 20) return true;
  bool has_pushed = is_x86 ? offset > (size >= 12 ? 4 : 0) && offset < size - 1 : offset % 16 != 0;
  *rule = has_pushed ? (struct rule){.kind = RULE_FROM_SP,
                                     .base_offset = 16,
                                     .return_offset = -8,
                                     .fp_words = size % 4 ? RULE_FP_UNCHANGED : -2}
                     : cpu_rule_after_pushing(0, false);
  return true;
}

static void begin_batch(struct runtime_reader *reader) {
  python_codes_sweep(&((struct python_reader *)reader)->codes, &reader->cache->context);
}

static void note_unknown(struct runtime_findings *findings, uint32_t minor) {
  struct python_versions known = python_build_known_versions();
  if (minor >= known.oldest && minor <= known.newest) {
    runtime_findings_add_note(findings,
                              "stacks of this build of Python 3.%u have only native frames, since "
                              "its structures differ from those of the release; use a release",
                              minor);
    return;
  }
  // Only the last version of Python 2 is still in use.
  runtime_findings_add_note(
      findings, "stacks of Python %d.%u have only native frames; we read those of 3.%u to 3.%u",
      minor ? 3 : 2, minor ?: 7, known.oldest, known.newest);
}

static void report_process(struct runtime_reader *reader, const struct module_view *view,
                           bool was_sampled) {
  struct runtime_layout layout = view->module->image->runtime;
  struct python_build build = python_build_of(&layout);
  uint64_t bias;
  if (!build.is_known) {
    note_unknown(reader->findings, build.minor);
  } else if (module_find_bias(view, &bias)) {
    build = python_build_place(build, bias);
    memcpy(layout.words, &build, sizeof build);
    runtime_findings_add(
        reader->findings,
        (struct found_runtime){view->space->owner.pid, address_space_find_vdso(view->space),
                               view->mapping->file->identity_hash, layout, was_sampled});
  }
}

static void attach(struct runtime_reader *reader, const struct module_view *view) {
  python_jit_add_file(&((struct python_reader *)reader)->jit, view);
  report_process(reader, view, false);
}

static enum runtime_step step(struct runtime_reader *reader, struct walk *walk) {
  return python_jit_step(&((struct python_reader *)reader)->jit, walk);
}

// A chain with no frames may be from a copier that has lost the process's layout.
static void note_sample(struct runtime_reader *reader, const struct module_view *view,
                        const struct unwind_job *job, const struct unwound *stack UNUSED) {
  python_jit_add_file(&((struct python_reader *)reader)->jit, view);
  if (job->runtime_copy.size <= sizeof(struct python_record)) report_process(reader, view, true);
}

static void weave(struct runtime_reader *reader, const struct unwind_job *job,
                  struct unwound *result) {
  struct python_reader *python = (struct python_reader *)reader;
  struct python_reading reading = {&python->codes, &reader->cache->context,
                                   .process_serial = job->sample.space->owner.serial};
  python->weaver.jit_location = python->jit.location;
  python_weave(&python->weaver, reading,
               cursor_over(job->runtime_copy.bytes, job->runtime_copy.size), result);
}

static void name_task(struct runtime_reader *reader, const struct address_space *space,
                      struct runtime_copy copy, struct unwound *result) {
  struct python_reader *python = (struct python_reader *)reader;
  struct python_reading reading = {&python->codes, &reader->cache->context,
                                   .process_serial = space->owner.serial};
  python_weave_alone(&python->weaver, reading, cursor_over(copy.bytes, copy.size), result);
}

// Only a later sample could describe the code again.
static void clear(struct runtime_reader *reader, bool is_all) {
  struct python_reader *python = (struct python_reader *)reader;
  if (!is_all) return;
  python_codes_clear(&python->codes, &reader->cache->context);
  python_weaver_deinit(&python->weaver);
  python_jit_clear(&python->jit, &reader->cache->context);
}

const struct reader_operations python_reader = {
    .bytes = sizeof(struct python_reader),
    .find_role = find_role,
    .is_root = python_is_greenlet_root,
    .find_rule_in_jit = find_rule_in_jit,
    .attach = attach,
    .begin_batch = begin_batch,
    .step = step,
    .step_unmapped = step,
    .note_sample = note_sample,
    .weave = weave,
    .name_task = name_task,
    .clear = clear,
};
