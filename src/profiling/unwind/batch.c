#include "src/profiling/unwind/batch.h"

#include <sys/mman.h>

#include "src/profiling/jit/jit_code.h"
#include "src/profiling/unwind/inspection_job.h"
#include "src/profiling/unwind/walk.h"

struct unwind_batch *unwind_batch_create(void) {
  struct unwind_batch *batch = calloc(1, sizeof *batch);
  if (!batch) return NULL;
  // Apart from the heap, so that its pages surely go back to the system.
  batch->jobs =
      mmap(NULL, BATCH_JOB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (batch->jobs == MAP_FAILED) return free(batch), NULL;
  batch->mapped_bytes = BATCH_JOB_BYTES;
  madvise(batch->jobs, BATCH_JOB_BYTES, MADV_DONTDUMP);  // Jobs hold other processes' stacks.
  return batch;
}

bool unwind_batch_reserve(struct unwind_batch *batch, size_t bytes) {
  if (bytes <= batch->mapped_bytes) return true;
  bytes = roundup(bytes, BATCH_JOB_BYTES);
  void *jobs = mremap(batch->jobs, batch->mapped_bytes, bytes, MREMAP_MAYMOVE);
  if (jobs == MAP_FAILED) return false;
  batch->jobs = jobs;
  batch->mapped_bytes = bytes;
  return true;
}

void unwind_batch_reset(struct unwind_batch *batch) {
  VECTOR_EACH (loan, &batch->loans) loan_release(*loan);
  VECTOR_EACH (space, &batch->spaces) address_space_release(*space);
  VECTOR_EACH (fd, &batch->descriptors) close(*fd);
  batch->loans.count = batch->spaces.count = batch->descriptors.count = batch->job_bytes = 0;
  batch->findings.users.count = 0;
  batch->order = BATCH_UNWIND;
  batch->is_cancelled = false;
  batch->findings.found.count = batch->findings.needs_prompt_read =
      batch->findings.was_read_too_late = 0;
  buffer_clear(&batch->findings.notes);
  buffer_clear(&batch->results);
  buffer_clear(&batch->definitions);
  buffer_clear(&batch->entries);
}

void unwind_batch_destroy(struct unwind_batch *batch) {
  if (!batch) return;
  unwind_batch_reset(batch);
  munmap(batch->jobs, batch->mapped_bytes);
  VECTOR_FREE(&batch->loans);
  VECTOR_FREE(&batch->spaces);
  VECTOR_FREE(&batch->descriptors);
  VECTOR_FREE(&batch->findings.found);
  VECTOR_FREE(&batch->findings.users);
  buffer_deinit(&batch->findings.notes);
  buffer_deinit(&batch->results);
  buffer_deinit(&batch->definitions);
  buffer_deinit(&batch->entries);
  free(batch);
}

static uint32_t find_needed_bytes(const struct scattered_stack *stack, const struct unwound *user) {
  if (!stack || !stack->is_end_guessed || !user->depth) return 0;
  struct stack_range range = stack->ranges[stack->ranges[1].start != 0];
  uint64_t bytes = user->frames[user->depth - 1].stack_pointer - range.start;
  if (user->end == STACK_TRUNCATED) return range.end - range.start;
  return bytes <= range.end - range.start ? bytes + 1 : 0;
}

static struct unwound find_user_frames(const struct unwind_job *job, struct unwinder *unwinder) {
  struct unwound user = {unwinder->frames, .end = job->end};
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
  return user;
}

// Points the walk at the mapping of an address. Null unless its file holds a runtime with a reader.
static struct runtime_reader *enter_runtime(struct unwinder *unwinder,
                                            const struct address_space *space, uint64_t address,
                                            struct walk *walk) {
  *walk = (struct walk){unwinder, .view = {&unwinder->cache.context, .space = space}};
  struct runtime_reader *reader =
      walk_enter(walk, address) && walk->view.mapping->file && walk->view.module->image
          ? runtime_reader_find(unwinder->readers, walk->view.module->image->runtime.runtime)
          : NULL;
  if (reader)
    runtime_findings_add_user(
        reader->findings,
        (struct runtime_user){space->owner.pid, reader->runtime, space->owner.serial, address});
  return reader;
}

static void attach_runtime(const struct new_code_job *job, struct unwinder *unwinder) {
  struct walk walk;
  unwinder->cache.context.sampled_at_ns = 0;
  struct runtime_reader *reader = enter_runtime(unwinder, job->space, job->address, &walk);
  if (reader && reader->operations->attach) reader->operations->attach(reader, &walk.view);
}

static void add_runtime_frames(const struct unwind_job *job, struct unwinder *unwinder,
                               struct unwound *user) {
  struct walk walk;
  struct runtime_reader *reader =
      enter_runtime(unwinder, job->sample.space, unwinder->runtime_address, &walk);
  if (reader && reader->operations->note_sample)
    reader->operations->note_sample(reader, &walk.view, job, user);
  if (job->runtime_copy.size)
    reader = runtime_reader_find(unwinder->readers, job->runtime_copy.runtime);
  if (job->copies_runtimes && reader && reader->operations->weave)
    reader->operations->weave(reader, job, user);
}

uint32_t *unwind_batch_add_result(struct buffer *results, size_t kernel_count,
                                  const struct unwound *user, uint32_t needed_bytes) {
  size_t words = RESULT_HEADER_WORDS + kernel_count + user->depth;
  uint32_t *result = (uint32_t *)buffer_room(results, words * sizeof *result);
  if (!result) return NULL;
  uint32_t *locations = result + RESULT_HEADER_WORDS;
  for (uint32_t i = 0; i < user->depth; i++) locations[kernel_count + i] = user->frames[i].location;
  result[RESULT_END] = user->end;
  result[RESULT_DEPTH] = kernel_count + user->depth;
  result[RESULT_NEEDED_BYTES] = needed_bytes;
  results->size += words * sizeof *result;
  return locations;
}

static bool run_sample(const struct unwind_job *job, struct unwinder *unwinder,
                       struct buffer *results) {
  unwinder->runtime_address = 0;
  unwinder->runtime_copy = job->runtime_copy;
  struct unwound user = find_user_frames(job, unwinder);
  uint32_t needed_bytes = find_needed_bytes(job->sample.stack.scattered, &user);
  if (unwinder->cache.context.uses_runtimes && job->method == UNWIND_BY_CFI &&
      (unwinder->runtime_address || job->runtime_copy.size))
    add_runtime_frames(job, unwinder, &user);
  if (user.end == STACK_CODE_GONE) {
    user.depth = MIN(user.depth, MAX_USER_FRAMES - 1);
    user.frames[user.depth++].location = user.end_marker;
  }
  // Such a sample has only two registers, which is the likely cause of these failures.
  if (((job->end == STACK_BLOCKED_EARLIER || job->end == STACK_BLOCKED) &&
       (user.end == STACK_BAD_UNWIND_DATA || user.end == STACK_NO_UNWIND_DATA ||
        user.end == STACK_NO_MAPPING)) ||
      (!user.depth && job->end))
    user.end = job->end;
  uint32_t *locations = unwind_batch_add_result(results, job->kernel_count, &user, needed_bytes);
  for (uint32_t i = 0; locations && i < job->kernel_count; i++) {
    // All but the first are return addresses, and a call may be a function's last instruction.
    locations[i] = kernel_names_locate(&unwinder->kernel, &unwinder->cache.context,
                                       job->addresses[i] - (i > 0));
  }
  return locations;
}

// A lent stack lies apart from its job, and was written on another CPU.
static void prefetch_stack(const struct job_header *job) {
  enum { MAX_BYTES = 16 * 1024 };
  const struct stack_copy *stack = &((const struct unwind_job *)job)->sample.stack;
  if (job->kind != JOB_UNWIND || job->bytes > stack->size) return;
  for (size_t offset = 0; offset < MIN(stack->size, MAX_BYTES); offset += 64)
    __builtin_prefetch(stack->bytes + offset);
}

void unwind_batch_run(struct unwind_batch *batch, struct unwinder *unwinder) {
  if (batch->order) unwinder_clear(unwinder, batch->order == BATCH_CLEAR_ALL);
  unwinder_begin_batch(unwinder, &batch->definitions, batch->symbol_folders);
  for (struct runtime_reader *reader = unwinder->readers; reader; reader = reader->next) {
    reader->findings = &batch->findings;
    if (reader->operations->begin_batch) reader->operations->begin_batch(reader);
  }
  unwinder->cache.context.uses_runtimes = batch->uses_runtimes;
  unwinder->notes_all_runtimes = batch->seeks_tasks;
  enum { PREFETCH_BYTES = 4096 };
  for (size_t offset = 0, prefetched = 0; offset < batch->job_bytes && !batch->is_cancelled;) {
    const struct job_header *job = (const struct job_header *)(batch->jobs + offset);
    offset += job->bytes;
    // A walk reads the stack in jumps that each depend on the last, and would wait for every line.
    for (; prefetched < MIN(offset + PREFETCH_BYTES, batch->job_bytes); prefetched += 64)
      __builtin_prefetch(batch->jobs + prefetched);
    if (offset < batch->job_bytes)
      prefetch_stack((const struct job_header *)(batch->jobs + offset));
    if (job->kind == JOB_KERNEL_CODE) {
      const struct kernel_code_job *code = (const struct kernel_code_job *)job;
      kernel_names_update(&unwinder->kernel, code->start, code->size, code->name);
    } else if (job->kind == JOB_NEW_CODE) {
      jit_code_look_early(&unwinder->cache, ((const struct new_code_job *)job)->space);
      batch->findings.needs_prompt_read = true;  // Such code is read from the living process.
    } else if (job->kind == JOB_RUNTIME) {
      attach_runtime((const struct new_code_job *)job, unwinder);
    } else if (job->kind == JOB_INSPECTION) {
      if (!inspection_job_run((const struct inspection_job *)job, unwinder, &batch->results))
        return;
    } else if (!run_sample((const struct unwind_job *)job, unwinder, &batch->results)) {
      return;
    }
  }
}
