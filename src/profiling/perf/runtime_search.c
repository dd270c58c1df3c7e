#include "src/profiling/perf/runtime_search.h"

#include "src/base/clock.h"
#include "src/profiling/runtimes/runtimes.h"

enum { MAX_REMEMBERED = 4096, MAX_COPY_MS = 20 };

void runtime_search_deinit(struct runtime_search *search) {
  hash_map_deinit(&search->known_files);
  runtime_copier_deinit(&search->copier);
}

static void look_at(struct runtime_search *search, struct process *process,
                    const struct mapping *mapping) {
  struct mapped_file *file = mapping ? mapping->file : NULL;
  if (!file || file->was_searched) return;
  uint32_t known_id = hash_map_get_id(&search->known_files, file->identity_hash);
  uint32_t id = known_id ?: runtimes_guess_from_path(file->path);
  const struct runtime *guess = runtimes[id];
  if (!guess->copy && !guess->reads_memory_later) return;
  if (guess->reads_memory_later) process_hold_memory(process, search->context, file, id);
  file->was_searched = unwind_queue_add_runtime(search->feed, process->space, mapping->start);
  search->looks++;
  const struct capture_operations *operations = (*search->capture)->operations;
  if (guess->copy && operations->expect_runtime) operations->expect_runtime(*search->capture, id);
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

void runtime_search_look_at_program(struct runtime_search *search, const struct process *process) {
  const struct address_space *space = process->verdict == SCOPE_IN ? process->space : NULL;
  for (uint32_t i = 0; search->is_wanted && space && i < space->count; i++) {
    if (!space->mappings[i].file) continue;
    search->looks +=
        unwind_queue_add_runtime(search->feed, process->space, space->mappings[i].start);
    return;
  }
}

void runtime_search_learn(struct runtime_search *search, const struct runtime_findings *findings) {
  VECTOR_EACH (found, &findings->found) {
    if (search->known_files.count < MAX_REMEMBERED)
      hash_map_put_id(&search->known_files, found->file, found->layout.runtime);
    runtime_copier_add(&search->copier, found->vdso, &found->layout);
  }
}

// Without randomized addresses, any program may have its vDSO at the same place.
void runtime_search_announce(struct runtime_search *search, const struct process *process) {
  struct capture *capture = *search->capture;
  if (!capture->operations->on_runtime_process || !search->known_files.count || !process ||
      !process->space || process->verdict != SCOPE_IN ||
      !runtime_copier_knows(&search->copier, address_space_find_vdso(process->space)))
    return;
  for (uint32_t i = 0; i < process->space->count; i++) {
    const struct mapped_file *file = process->space->mappings[i].file;
    uint32_t runtime = file ? hash_map_get_id(&search->known_files, file->identity_hash) : 0;
    if (runtime) return capture->operations->on_runtime_process(capture, process->pid, runtime);
  }
}

struct blocked {
  struct still_thread thread;
  struct proc *proc;
  pid_t tid;
};

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  const struct blocked *blocked = CONTAINER_OF(memory, struct blocked, thread.memory);
  AUTO_BUFFER struct buffer bytes = {0};
  if (clock_ns(CLOCK_MONOTONIC) < blocked->thread.time_ns + MAX_COPY_MS * NS_PER_MS)
    proc_file_read_memory(blocked->proc, &bytes, REMOTE_PAGE_BYTES, blocked->tid, address);
  return bytes.size == REMOTE_PAGE_BYTES && memcpy(page, bytes.data, bytes.size);
}

// Any earlier sample may have been dropped, so each counts as lost.
void runtime_search_copy_blocked(struct runtime_search *search, const struct process *process,
                                 struct sample *sample) {
  if (!process || !process->space) return;
  uint64_t vdso = address_space_find_vdso(process->space);
  sample->copies_runtimes = runtime_copier_knows(&search->copier, vdso);
  if (!sample->copies_runtimes) return;
  struct proc *proc = &search->context->proc;
  struct blocked blocked = {{{.fetch = fetch},
                             proc_file_find_thread_block(proc, sample->tid),
                             .sp = sample->registers.values[REGISTER_SP],
                             ++search->copy_count,
                             .time_ns = clock_ns(CLOCK_MONOTONIC)},
                            proc,
                            sample->tid};
  AUTO_BUFFER struct buffer status = {0};
  if (!blocked.thread.thread_pointer && !proc_file_read(proc, &status, MIB, sample->tid, "status"))
    blocked.thread.inner_tid = proc_parse_inner_tid(&status);
  sample->runtime_copy = runtime_copier_copy(&search->copier, vdso, &blocked.thread);
}
