#include "src/profiling/unwind/batch.h"

#include <sys/mman.h>

#include "src/profiling/unwind/jit_code.h"

struct unwind_batch *unwind_batch_create(void) {
  struct unwind_batch *batch = calloc(1, sizeof *batch);
  if (!batch) return NULL;
  // Apart from the heap, so that its pages surely go back to the system.
  batch->jobs =
      mmap(NULL, BATCH_JOB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (batch->jobs != MAP_FAILED) {
    madvise(batch->jobs, BATCH_JOB_BYTES, MADV_DONTDUMP);  // It holds other processes' stacks.
    return batch;
  }
  free(batch);
  return NULL;
}

void unwind_batch_reset(struct unwind_batch *batch) {
  VECTOR_EACH (space, &batch->spaces) address_space_release(*space);
  batch->spaces.count = batch->job_bytes = 0;
  batch->order = BATCH_UNWIND;
  batch->is_cancelled = false;
  buffer_clear(&batch->results);
  buffer_clear(&batch->definitions);
  buffer_clear(&batch->entries);
}

void unwind_batch_destroy(struct unwind_batch *batch) {
  if (!batch) return;
  unwind_batch_reset(batch);
  munmap(batch->jobs, BATCH_JOB_BYTES);
  VECTOR_FREE(&batch->spaces);
  buffer_deinit(&batch->results);
  buffer_deinit(&batch->definitions);
  buffer_deinit(&batch->entries);
  free(batch);
}

static bool run_sample(const struct unwind_job *job, struct unwinder *unwinder,
                       struct buffer *results) {
  size_t words = RESULT_HEADER_WORDS + job->kernel_count + MAX_USER_FRAMES;
  uint32_t *result = (uint32_t *)buffer_room(results, words * sizeof *result);
  if (!result) return false;
  uint32_t *locations = result + RESULT_HEADER_WORDS;
  for (uint32_t i = 0; i < job->kernel_count; i++) {
    // All but the first are return addresses, and a call may be a function's last instruction.
    locations[i] = kernel_names_locate(&unwinder->kernel, &unwinder->cache.context,
                                       job->addresses[i] - (i > 0));
  }
  struct unwound user = {unwinder->frames, 0, job->end};
  unwinder->cache.context.sampled_at_ns = job->time_ns;
  if (job->method == UNWIND_BY_CFI) {
    unwinder_walk(unwinder, &job->sample, &user);
  } else if (job->method == UNWIND_BY_FRAME_POINTERS) {
    unwinder_walk_frame_pointers(unwinder, &job->sample, &user);
  } else if (job->method == UNWIND_GIVEN_CHAIN) {
    unwinder_name_chain(unwinder, job->sample.space, job->addresses + job->kernel_count,
                        job->user_count, &user);
    if (job->is_chain_full && user.end != STACK_WHOLE && user.depth == job->user_count)
      user.end = STACK_TRUNCATED;
  } else if (job->method == UNWIND_INNERMOST) {
    // We cannot get the vDSO of a 32-bit Arm process.
    const uint64_t *pc = &job->sample.registers.values[REGISTER_PC];
    const struct mapping *mapping = address_space_find(job->sample.space, *pc);
    unwinder_name_chain(unwinder, job->sample.space, pc, mapping && mapping->kind != MAPPING_VDSO,
                        &user);
    user.end = job->end;
  }
  for (uint32_t i = 0; i < user.depth; i++)
    locations[job->kernel_count + i] = user.frames[i].location;
  // Such a sample has only two registers, which is the likely cause of these failures.
  if (job->end == STACK_BLOCKED_EARLIER &&
      (user.end == STACK_BAD_UNWIND_DATA || user.end == STACK_NO_UNWIND_DATA ||
       user.end == STACK_NO_MAPPING))
    user.end = job->end;
  result[RESULT_END] = !user.depth && job->end ? job->end : user.end;
  result[RESULT_DEPTH] = job->kernel_count + user.depth;
  results->size += (RESULT_HEADER_WORDS + result[RESULT_DEPTH]) * sizeof *result;
  return true;
}

void unwind_batch_run(struct unwind_batch *batch, struct unwinder *unwinder) {
  if (batch->order == BATCH_CLEAR_CACHES) unwinder_clear(unwinder);
  unwinder_begin_batch(unwinder, &batch->definitions, batch->symbol_folders);
  enum { PREFETCH_BYTES = 4096 };
  for (size_t offset = 0, prefetched = 0; offset < batch->job_bytes && !batch->is_cancelled;) {
    const struct job_header *job = (const struct job_header *)(batch->jobs + offset);
    offset += job->bytes;
    // A walk reads the stack in jumps that each depend on the last, and would wait for every line.
    for (; prefetched < MIN(offset + PREFETCH_BYTES, batch->job_bytes); prefetched += 64)
      __builtin_prefetch(batch->jobs + prefetched);
    if (job->kind == JOB_KERNEL_CODE) {
      const struct kernel_code_job *code = (const struct kernel_code_job *)job;
      kernel_names_update(&unwinder->kernel, code->start, code->size, code->name);
    } else if (job->kind == JOB_NEW_CODE) {
      jit_code_look_early(&unwinder->cache, ((const struct new_code_job *)job)->space);
    } else if (!run_sample((const struct unwind_job *)job, unwinder, &batch->results)) {
      return;
    }
  }
}
