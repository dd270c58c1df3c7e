#include "src/profiling/attach/rebinding.h"

#include <link.h>

#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/memory/relocations.h"

enum { MAX_FILES = 64 * KIB, MAX_TABLE_BYTES = 256 * MIB, PAGE_BYTES = 4096 };

struct plan {
  const struct process_view *process;
  const struct heap_attachment *attachment;
  word_changes *changes;
  uint64_t page_start;  // Of the page that was read last.
  uint64_t page[PAGE_BYTES / sizeof(uint64_t)];
  bool has_memory;
};

static uint64_t word_at(struct plan *plan, uint64_t address) {
  uint64_t start = address & -PAGE_BYTES;
  if (start != plan->page_start && !process_view_read(plan->process, start, plan->page, PAGE_BYTES))
    memset(plan->page, 0, sizeof plan->page);
  plan->page_start = start;
  return plan->page[(address - start) / sizeof(uint64_t)];
}

static void plan_slot(struct plan *plan, uint64_t address) {
  uint64_t value = address % sizeof value ? 0 : word_at(plan, address);
  struct word_change change = {address, value, heap_wrapper_of(plan->attachment, value)};
  if (change.new_value) plan->has_memory &= VECTOR_PUSH(plan->changes, change);
}

// glibc has added the file's base to the table's address, unless that is read-only.
static void plan_table(struct plan *plan, const struct link_map *file, int64_t table_tag,
                       int64_t size_tag, uint64_t skipped) {
  uint64_t table = process_view_dynamic(plan->process, (uintptr_t)file->l_ld, table_tag);
  uint64_t bytes = process_view_dynamic(plan->process, (uintptr_t)file->l_ld, size_tag);
  uint64_t count = MIN(bytes, MAX_TABLE_BYTES) / sizeof(Elf64_Rela);
  if (!table || skipped >= count) return;
  table += (table < file->l_addr ? file->l_addr : 0) + skipped * sizeof(Elf64_Rela);
  count -= skipped;
  AUTO_FREE Elf64_Rela *entries = malloc(count * sizeof *entries);
  plan->has_memory &= entries != NULL;
  if (!entries || !process_view_read(plan->process, table, entries, count * sizeof *entries))
    return;
  for (size_t i = 0; i < count; i++)
    if (relocation_holds_symbol(ELF64_R_TYPE(entries[i].r_info)))
      plan_slot(plan, file->l_addr + entries[i].r_offset);
}

// The symbols come first. They serve what the loader binds later, as in a plug-in.
bool rebinding_plan(const struct process_view *process, const struct heap_attachment *attachment,
                    word_changes *changes) {
  struct plan plan = {process, attachment, changes, .has_memory = true};
  changes->count = 0;
  for (const struct heap_hook *hook = attachment->hooks;
       hook < attachment->hooks + attachment->hook_count; hook++) {
    uint64_t old_value = hook->symbol_value - hook->wrapper + hook->original;
    if (process_view_word(process, hook->symbol) == old_value)
      plan.has_memory &=
          VECTOR_PUSH(changes, (struct word_change){hook->symbol, old_value, hook->symbol_value});
  }
  struct link_map file;
  uint64_t link = process_view_word(process, process->loader + offsetof(struct r_debug, r_map));
  for (size_t i = 0; i < MAX_FILES && link && process_view_read(process, link, &file, sizeof file);
       i++) {
    // The relocations that name no symbol come first, and a large library has very many.
    plan_table(&plan, &file, DT_RELA, DT_RELASZ,
               process_view_dynamic(process, (uintptr_t)file.l_ld, DT_RELACOUNT));
    plan_table(&plan, &file, DT_JMPREL, DT_PLTRELSZ, 0);
    link = (uintptr_t)file.l_next;
  }
  return plan.has_memory;
}

// A file may have been unloaded since the plan.
bool rebinding_apply(const struct process_view *process, const word_changes *changes) {
  VECTOR_EACH (change, changes) {
    if (process_view_word(process, change->address) == change->old_value &&
        !process_view_write(process, change->address, &change->new_value, sizeof change->new_value))
      return false;
  }
  return true;
}

// A thread that is about to enter an original goes to its wrapper, which is as good.
void rebinding_apply_to_registers(pid_t tid, const struct heap_attachment *attachment) {
  struct machine machine;
  uint64_t words[sizeof machine.registers / sizeof(uint64_t)];
  if (!machine_read(tid, &machine)) return;
  memcpy(words, &machine.registers, sizeof words);
  for (size_t i = 0; i < COUNT_OF(words); i++)
    words[i] = heap_wrapper_of(attachment, words[i]) ?: words[i];
  if (!memcmp(words, &machine.registers, sizeof words)) return;
  memcpy(&machine.registers, words, sizeof words);
  machine_write(tid, &machine);
}
