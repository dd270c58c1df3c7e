#include "src/profiling/capture/ptrace/tracer/copying.h"

#include <sys/syscall.h>

#include "src/base/file.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/runtimes/runtimes.h"

#define DEFAULT_STACK_BYTES MIB
#define UNKNOWN_STACK_BYTES (64 * KIB)  // For one whose end we cannot find, such as a fiber's.
#define MAX_STACK_SIZE (128 * MIB)
enum { MAX_REFUSAL_NOTES = 16 };

struct traced_memory {
  struct still_thread thread;
  int fd;
};

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  int fd = CONTAINER_OF(memory, struct traced_memory, thread.memory)->fd;
  return pread(fd, page, REMOTE_PAGE_BYTES, (off_t)address) == REMOTE_PAGE_BYTES;
}

// glibc tells the kernel where a thread's list of robust mutexes is, which is in that block.
static uint64_t find_thread_block(const struct traced_thread *thread) {
  uint64_t address = 0;
  syscall(SYS_get_robust_list, thread->tid, &address, &(size_t){0});
  return address;
}

static struct runtime_copy copy_runtime(struct tracer *tracer, const struct traced_thread *thread,
                                        const struct reported_sample *sample,
                                        uint64_t thread_pointer) {
  const struct traced_process *process = thread->process;
  const uint64_t *values = sample->registers.values;
  struct traced_memory memory = {{{.fetch = fetch},
                                  thread_pointer,
                                  values[REGISTER_PC],
                                  values[REGISTER_SP],
                                  process->serial,
                                  tracer->now_ns,
                                  tracer->undone_copies,
                                  .fp = values[REGISTER_FP],
                                  values[cpu.argument_slot],
                                  values[cpu.bytecode_slot]},
                                 process->memory};
  AUTO_BUFFER struct buffer status = {0};
  if (!thread_pointer && runtime_copier_knows(&tracer->copier, process->vdso) &&
      file_read(&status, MIB, "/proc/%d/status", thread->tid))
    memory.thread.inner_tid = proc_parse_inner_tid(&status);
  return runtime_copier_copy(&tracer->copier, process->vdso, &memory.thread);
}

// The main thread's frames end at its first stack pointer, and another's at the block that the C
// library keeps for it. Zero if neither is above.
static uint64_t bytes_to_end(const struct traced_thread *thread, uint64_t sp,
                             uint64_t thread_pointer) {
  enum { MARGIN_BYTES = 64 };
  uint64_t to_first = thread->process->first_stack_pointer + MARGIN_BYTES - sp;
  uint64_t least = MIN(to_first, thread_pointer - sp);
  return least < MAX_STACK_SIZE ? least : 0;
}

static void note_refusal(struct tracer *tracer, const struct traced_thread *thread) {
  struct error cause;
  AUTO_BUFFER struct buffer text = {0};
  uint64_t key = hash_bytes(thread->name, strlen(thread->name));
  if (hash_map_get(&tracer->refused_names, key) || tracer->refused_names.count == MAX_REFUSAL_NOTES)
    return;
  hash_map_put_id(&tracer->refused_names, key, 1);
  trace_access_explain(thread->tid, &cause);
  tracer_report_text(
      tracer, (struct tracer_report){.kind = REPORT_NOTE},
      buffer_format(&text, "%s has no stacks, since %s", thread->name, cause.message));
}

// A process whose threads keep to the stacks that libc made is soon no longer searched.
static struct runtime_stack find_runtime_stack(const struct traced_thread *thread,
                                               const struct registers *registers, bool is_on_own) {
  enum { MAX_VAIN_SEARCHES = 32 };
  struct traced_process *process = thread->process;
  struct runtime_stack found = {.hint = process->stack_hint};
  if (is_on_own && process->vain_stack_searches >= MAX_VAIN_SEARCHES) return found;
  const uint64_t *values = registers->values;
  struct stack_query query = {
      values[REGISTER_SP], values[REGISTER_FP], thread->thread_pointer,
      registers_have(registers, cpu.context_slot) ? values[cpu.context_slot] : 0};
  RUNTIMES_EACH (runtime)
    if (runtime->find_stack) runtime->find_stack(&found, &query, process->memory);
  process->stack_hint = found.hint;
  if (found.end || found.guessed_end) process->vain_stack_searches = INT32_MIN;
  process->vain_stack_searches += is_on_own;
  return found;
}

// Appends a stack of `whole` bytes, or with zero of an unknown size. Returns how many it has
// copied.
static uint32_t append_stack(struct tracer *tracer, const struct traced_thread *thread, uint64_t sp,
                             uint64_t whole, bool is_32_bit, bool *is_cut) {
  uint64_t allowed = tracer->settings.stack_bytes;
  uint64_t wanted = whole ? MIN(whole, allowed ?: DEFAULT_STACK_BYTES) : allowed ?: UNKNOWN_STACK_BYTES;
  uint8_t *out = buffer_room(&tracer->scratch, wanted);
  ssize_t bytes = out ? pread(thread->process->memory, out, wanted, (off_t)sp) : 0;
  *is_cut = bytes == (ssize_t)wanted && wanted != whole;
  bytes = MAX(bytes, 0) & (is_32_bit ? ~3 : ~7);
  tracer->scratch.size += bytes;
  return bytes;
}

static void append_stacks(struct tracer *tracer, const struct traced_thread *thread,
                          struct reported_sample *sample, uint64_t thread_pointer,
                          uint64_t runtimes_end) {
  uint64_t sp = sample->registers.values[REGISTER_SP];
  uint64_t whole = bytes_to_end(thread, sp, thread_pointer);
  struct runtime_stack found = {0};
  if (!sample->is_32_bit) found = find_runtime_stack(thread, &sample->registers, whole);
  if (found.end || (!whole && found.guessed_end)) whole = (found.end ?: found.guessed_end) - sp;
  bool is_shortened = runtimes_end && (!whole || runtimes_end - sp < whole);
  if (is_shortened) whole = runtimes_end - sp;
  sample->stack_bytes =
      append_stack(tracer, thread, sp, whole, sample->is_32_bit, &sample->is_copy_full);
  sample->is_copy_full |= is_shortened;
  if (!(sp = found.parked_sp)) return;
  whole = found.parked_end ? found.parked_end - sp
                           : bytes_to_end(thread, sp, thread_pointer) ?: found.guessed_end - sp;
  sample->parked = (struct reported_parked_stack){found.parked_pc, found.parked_link, .sp = sp};
  sample->parked.bytes = append_stack(tracer, thread, sp, whole, false, &sample->parked.is_cut);
}

void copying_report(struct tracer *tracer, const struct traced_thread *thread,
                    struct reported_sample sample) {
  struct buffer *text = &tracer->scratch;
  if (sample.why_no_stack == STACK_REFUSED && !thread->process->handover)
    note_refusal(tracer, thread);
  buffer_clear(text);
  if (sample.registers.valid) {
    uint64_t thread_pointer = thread->thread_pointer ?: find_thread_block(thread);
    struct runtime_copy copy = {0};
    if (!sample.is_32_bit) copy = copy_runtime(tracer, thread, &sample, thread_pointer);
    append_stacks(tracer, thread, &sample, thread_pointer, copy.stack_end);
    sample.runtime = copy.runtime;
    buffer_append(text, copy.bytes, copy.size);
  }
  tracer_report(tracer,
                (struct tracer_report){REPORT_SAMPLE, text->size, .pid = thread->process->pid,
                                       thread->tid, .sample = sample},
                text->data);
}

// The code that the reports described must be described again.
void copying_undo(struct tracer *tracer, size_t offset) {
  tracer->reports.size = offset;
  tracer->undone_copies++;
}
