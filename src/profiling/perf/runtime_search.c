#include "src/profiling/perf/runtime_search.h"

#include "src/base/text.h"
#include "src/profiling/unwind/runtime_code.h"

enum { MAX_REMEMBERED = 4096 };

void runtime_search_deinit(struct runtime_search *search) {
  hash_map_deinit(&search->python_files);
  hash_map_free_all(&search->pythons);
}

static void look_at(struct runtime_search *search, struct process *process,
                    const struct mapping *mapping) {
  struct mapped_file *file = mapping ? mapping->file : NULL;
  if (!file || file->was_searched ||
      !(runtime_code_is_named_so(file->path) ||
        hash_map_get(&search->python_files, file->identity_hash)))
    return;
  if (!file->memory && !strcmp(text_last_path_part(file->path), HOTSPOT_FILE_NAME))
    file->memory = process_hold_memory(process, search->context);
  file->was_searched = unwind_queue_add_runtime(search->feed, process->space, mapping->start);
  search->looks++;
}

// A process is known by its vDSO, which an exec maps last.
void runtime_search_look(struct runtime_search *search, struct process *process, uint64_t address) {
  if (!search->is_wanted || !process || !process->space || process->verdict != SCOPE_IN ||
      process->state == PROCESS_EXEC_LOADING)
    return;
  if (process->was_searched) {
    if (address) look_at(search, process, address_space_find(process->space, address));
    return;
  }
  process->was_searched = true;
  for (uint32_t i = 0; i < process->space->count; i++)
    look_at(search, process, &process->space->mappings[i]);
}

void runtime_search_learn(struct runtime_search *search, const struct runtime_findings *findings) {
  VECTOR_EACH (found, &findings->pythons) {
    if (search->pythons.count >= MAX_REMEMBERED) hash_map_free_all(&search->pythons);
    if (search->python_files.count < MAX_REMEMBERED)
      hash_map_put(&search->python_files, found->file, search);
    hash_map_put_copy(&search->pythons, found->vdso, &found->build, sizeof found->build);
  }
}

const struct python_build *runtime_search_find_python(const struct runtime_search *search,
                                                      const struct process *process) {
  return process && process->space
             ? hash_map_get(&search->pythons, address_space_find_vdso(process->space))
             : NULL;
}
