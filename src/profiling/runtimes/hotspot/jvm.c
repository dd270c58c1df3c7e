#include "src/profiling/runtimes/hotspot/jvm.h"

#include "src/base/clock.h"
#include "src/base/text.h"

// For so long after our last look at a process that has ended, we take its code to have stayed.
#define LAST_LOOK_LASTS_NS (100 * NS_PER_MS)

enum { MAX_CODELETS = 1024 };

static void read_heaps(struct jvm *jvm) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  uint64_t array = vm_read(memory, 0, layout->code_heaps);
  uint64_t data = vm_read(memory, array, layout->array_data);
  uint64_t length = vm_read(memory, array, layout->array_length),
           count = MIN(length, MAX_CODE_HEAPS);
  for (uint64_t i = 0; i < count; i++) {
    uint64_t heap = remote_memory_number(memory, data + 8 * i, 8);
    jvm->heaps[i] = (struct code_heap){
        vm_read(memory, heap + layout->heap_memory.offset, layout->space_start),
        vm_read(memory, heap + layout->heap_memory.offset, layout->space_end),
        vm_read(memory, heap + layout->heap_segment_map.offset, layout->space_start),
        vm_read(memory, heap, layout->heap_segment_shift) % 32};
  }
}

// False until the last, for deoptimized frames, has been made.
static bool read_codelets(struct jvm *jvm) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  uint64_t queue = vm_read(memory, 0, layout->interpreter);
  uint64_t start = vm_read(memory, queue, layout->queue_buffer);
  uint64_t end = start + vm_read(memory, queue, layout->queue_end);
  char description[32] = "";
  jvm->codelets.count = 0;
  while (start < end && jvm->codelets.count < MAX_CODELETS && !memory->failed) {
    uint64_t next = start + vm_read(memory, start, layout->codelet_size);
    remote_memory_string(memory, vm_read(memory, start, layout->codelet_description), description,
                         sizeof description);
    struct codelet codelet = {start, next, text_starts_with(description, "method entry point")};
    if (!VECTOR_PUSH(&jvm->codelets, codelet)) return false;
    start = next;
  }
  return text_starts_with(description, "deoptimization entry points");
}

bool jvm_start(struct jvm *jvm) {
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  memory->failed = false;
  jvm->major_version = vm_read(memory, 0, layout->major_version);
  jvm->call_stub_return = vm_read(memory, 0, layout->call_stub_return);
  // The count of full collections follows that of all, in every version.
  uint64_t java_heap = vm_read(memory, 0, layout->java_heap);
  uint64_t collections = java_heap + layout->collections.offset;
  jvm->freeing_counts[COUNT_COLLECTIONS] = (struct fact){collections, .bytes = 4};
  jvm->freeing_counts[COUNT_FULL_COLLECTIONS] = (struct fact){collections + 4, .bytes = 4};
  read_heaps(jvm);
  return jvm->is_started = java_heap && read_codelets(jvm) && !memory->failed;
}

void jvm_deinit(struct jvm *jvm) {
  remote_memory_forget(&jvm->memory);
  VECTOR_FREE(&jvm->codelets);
  VECTOR_FREE(&jvm->unchecked);
}

uint64_t jvm_read_fact(struct jvm *jvm, struct validity *validity, uint64_t object,
                       struct vm_field field) {
  uint64_t value = vm_read(&jvm->memory, object, field);
  validity->facts[validity->fact_count++] =
      (struct fact){object + field.offset, value, field.bytes};
  return value;
}

bool jvm_schedule_check(struct jvm *jvm, struct validity *validity) {
  if (!validity->awaits_check)
    validity->awaits_check = !jvm->uses_only_checked && VECTOR_PUSH(&jvm->unchecked, validity);
  return validity->awaits_check;
}

bool jvm_may_use(struct jvm *jvm, struct validity *validity) {
  if (validity->is_gone || validity->trusted_from_ns > jvm->context->sampled_at_ns) return false;
  return validity->checked_in_batch == jvm->context->batch ||
         (validity->is_in_sample = jvm_schedule_check(jvm, validity));
}

// Facts that are read together.
struct questions {
  size_t count;
  struct memory_range ranges[MAX_MEMORY_RANGES];
  uint8_t answers[MAX_MEMORY_RANGES * sizeof(uint64_t)];
};

static void ask(struct questions *questions, const struct fact *facts, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (facts[i].bytes)
      questions->ranges[questions->count++] =
          (struct memory_range){facts[i].address, facts[i].bytes};
  }
}

// Takes the facts' present values. Returns whether any has changed.
static bool take_answers(struct cursor *answers, struct fact *facts, size_t count) {
  bool has_changed = false;
  for (size_t i = 0; i < count; i++) {
    uint64_t value = 0;
    cursor_read(answers, &value, facts[i].bytes);
    has_changed |= value != facts[i].value;
    facts[i].value = value;
  }
  return has_changed;
}

// A VM that has freed nothing yet has had no full collection, and its later counts start at up
// to 2.
static bool is_fresh(const struct jvm *jvm) {
  bool is_low = !jvm->freeing_counts[COUNT_FULL_COLLECTIONS].value;
  for (size_t i = COUNT_SWEEPS; i < MAX_FREEING_COUNTS; i++)
    is_low &= jvm->freeing_counts[i].value <= 2;
  return is_low;
}

// What runs while the collector marks is marked. So that round frees only what had stopped running
// when it began, which was at a collection.
static void take_freeing_counts(struct jvm *jvm, struct cursor *answers, uint64_t now_ns) {
  struct fact *counts = jvm->freeing_counts;
  uint64_t old_steps = counts[COUNT_MARKING_STEPS].value, old_sweeps = counts[COUNT_SWEEPS].value;
  bool rose[MAX_FREEING_COUNTS];
  for (size_t i = 0; i < MAX_FREEING_COUNTS; i++) rose[i] = take_answers(answers, counts + i, 1);
  uint64_t steps = counts[COUNT_MARKING_STEPS].value;
  if (!jvm->looked_at_ns || rose[COUNT_COLLECTIONS] || (steps + 1) / 2 != (old_steps + 1) / 2)
    jvm->marking_began_by_ns = now_ns;
  if (!jvm->looked_at_ns) {
    if (!is_fresh(jvm)) jvm->may_have_freed_at_ns = now_ns;
  } else if (!counts[COUNT_MARKING_STEPS].bytes) {
    // Unless its class is unloaded, running code outlasts the next sweep.
    bool is_one_sweep =
        counts[COUNT_UNLOADINGS].bytes && counts[COUNT_SWEEPS].value == old_sweeps + 1;
    if (rose[COUNT_FULL_COLLECTIONS] || rose[COUNT_UNLOADINGS] ||
        (rose[COUNT_SWEEPS] && !is_one_sweep))
      jvm->may_have_freed_at_ns = now_ns;
    if (is_one_sweep)
      jvm->may_have_freed_at_ns = MAX(jvm->may_have_freed_at_ns, jvm->sweep_began_by_ns);
  } else if (steps / 2 != old_steps / 2 || rose[COUNT_UNLOADINGS]) {
    jvm->may_have_freed_at_ns = MAX(jvm->may_have_freed_at_ns, jvm->marking_began_by_ns);
  }
  if (!jvm->looked_at_ns || rose[COUNT_SWEEPS]) jvm->sweep_began_by_ns = now_ns;
}

// Checks as many as one read takes, and returns how many that is.
static size_t check_some(struct jvm *jvm, struct validity **first, size_t left) {
  struct questions questions = {0};
  size_t count = 0;
  for (; first && count < left &&
         questions.count + MAX_FACTS + MAX_FREEING_COUNTS <= MAX_MEMORY_RANGES;
       count++)
    ask(&questions, first[count]->facts, first[count]->fact_count);
  ask(&questions, jvm->freeing_counts, MAX_FREEING_COUNTS);
  if (!jvm->read_uncached(jvm, questions.ranges, questions.count, questions.answers)) {
    bool is_recent = jvm->context->sampled_at_ns < jvm->looked_at_ns + LAST_LOOK_LASTS_NS;
    for (size_t i = 0; i < count; i++) {
      uint64_t checked_at_ns = first[i]->checked_at_ns;
      first[i]->is_gone = !is_recent || !checked_at_ns || checked_at_ns < jvm->may_have_freed_at_ns;
    }
    return count;
  }
  struct cursor answers = cursor_over(questions.answers, sizeof questions.answers);
  uint64_t now_ns = clock_ns(CLOCK_REALTIME);
  bool may_have_freed = false;
  for (size_t i = 0; i < count; i++) {
    first[i]->is_gone = take_answers(&answers, first[i]->facts, first[i]->fact_count);
    // An object that went long ago says nothing of the present.
    may_have_freed |= first[i]->is_gone && (!first[i]->checked_at_ns ||
                                            first[i]->checked_at_ns >= jvm->may_have_freed_at_ns);
  }
  take_freeing_counts(jvm, &answers, now_ns);
  if (may_have_freed) jvm->may_have_freed_at_ns = now_ns;
  jvm->looked_at_ns = now_ns;
  for (size_t i = 0; i < count; i++) {
    if (!first[i]->checked_at_ns) first[i]->trusted_from_ns = jvm->may_have_freed_at_ns;
    first[i]->checked_at_ns = now_ns;
  }
  return count;
}

bool jvm_check(struct jvm *jvm) {
  size_t done = 0;
  do
    done += check_some(jvm, jvm->unchecked.items ? jvm->unchecked.items + done : NULL,
                       jvm->unchecked.count - done);
  while (done < jvm->unchecked.count);
  bool were_all_good = true;
  VECTOR_EACH (validity, &jvm->unchecked) {
    (*validity)->checked_in_batch = jvm->context->batch;
    were_all_good &=
        (*validity)->is_in_sample ? jvm_may_use(jvm, *validity) : !(*validity)->is_gone;
    (*validity)->awaits_check = (*validity)->is_in_sample = false;
  }
  jvm->unchecked.count = 0;
  return were_all_good;
}
