#include "src/profiling/runtimes/script/reader.h"

#include <fnmatch.h>

#include "src/base/text.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/modules/source_function.h"

enum { MAX_PROCESSES = 4096 };

void script_reader_attach(const struct script_language *language, struct runtime_reader *reader,
                          const struct module_view *view, bool was_sampled) {
  struct hash_map *processes = &((struct script_reader *)reader)->processes;
  struct runtime_layout layout = view->module->image->runtime;
  struct script_build build = script_build_of(&layout);
  uint64_t bias, vdso = address_space_find_vdso(view->space);
  if (!build.is_known) language->note_unknown(reader->findings, &layout);
  if (!build.is_known || !module_find_bias(view, &bias)) return;
  build.bias = bias;
  memcpy(layout.words, &build, sizeof build);
  struct script_process process = {.file = view->mapping->file->identity_hash};
  runtime_findings_add(reader->findings, (struct found_runtime){view->space->owner.pid, vdso,
                                                                process.file, layout, was_sampled});
  const struct script_process *known = hash_map_get(processes, vdso);
  if (known && known->file == process.file) return;
  if (language->find_jit_rule) process.jit_rule = language->find_jit_rule(view);
  if (processes->count >= MAX_PROCESSES) hash_map_free_all(processes);
  hash_map_put_copy(processes, vdso, &process, sizeof process);
}

void script_reader_weave(const struct script_language *language, struct runtime_reader *reader,
                         const struct unwind_job *job, struct unwound *result) {
  struct script_reader *script = (struct script_reader *)reader;
  struct script_reading reading = {&script->functions, &reader->cache->context,
                                   job->sample.space->owner.serial, language->make_name,
                                   language->native_file};
  script->weaver.unread_name = language->unread_name;
  script_weave(&script->weaver, &reading,
               cursor_over(job->runtime_copy.bytes, job->runtime_copy.size), result);
}

void script_reader_begin_batch(struct runtime_reader *reader) {
  script_functions_sweep(&((struct script_reader *)reader)->functions, &reader->cache->context);
}

// Only a later sample could describe the functions again.
void script_reader_clear(struct runtime_reader *reader, bool is_all) {
  struct script_reader *script = (struct script_reader *)reader;
  if (!is_all) return;
  script_functions_clear(&script->functions, &reader->cache->context);
  definitions_retire(&reader->cache->context.definitions, script->weaver.jit_location);
  script->weaver.jit_location = 0;
  script_weaver_deinit(&script->weaver);
  hash_map_free_all(&script->processes);
}

const struct script_process *script_reader_find_jit(struct runtime_reader *reader,
                                                    const struct walk *walk) {
  const struct hash_map *processes = &((struct script_reader *)reader)->processes;
  if (!processes->count || walk->sample->is_32_bit) return NULL;
  return hash_map_get(processes, address_space_find_vdso(walk->view.space));
}

bool script_reader_is_return(const struct runtime_reader *reader, struct walk *walk,
                             uint64_t address) {
  struct module_view view;
  return walk_call_in_runtime(walk, address, reader->runtime, &view) != CALL_NONE;
}

enum runtime_step script_reader_step(const struct script_language *language,
                                     struct runtime_reader *reader, struct walk *walk,
                                     struct rule rule) {
  uint32_t *location = &((struct script_reader *)reader)->weaver.jit_location;
  if (!*location)
    *location = source_function_add_label(&walk->view.context->definitions, JIT_MODULE_PATH,
                                          language->jit_name, language->jit_role);
  return walk_add_frame(walk, *location) && walk_step_by_rule(walk, rule, sizeof(uint64_t))
             ? STEP_TAKEN
             : STEP_ENDS_STACK;
}

bool script_reader_is_own_file(const struct code_site *site, const char *glob) {
  const struct mapped_file *file = site->view->mapping->file;
  return file && !fnmatch(glob, text_last_path_part(file->path), FNM_EXTMATCH);
}
