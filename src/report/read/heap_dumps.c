#include "src/report/read/heap_dumps.h"

void heap_dumps_deinit(struct heap_dumps *dumps) {
  interner_deinit(&dumps->sites);
  VECTOR_FREE(&dumps->totals);
  VECTOR_FREE(&dumps->pending);
}

const char *const heap_measure_names[] = {"objects", "alloc_objects", "alloc_space", "space",
                                          "temporary_objects"};

// The first that is added is the one that a report shows by default.
void heap_dumps_add_events(struct profile *profile) {
  for (int i = 0; i < HEAP_MEASURE_COUNT; i++) {
    int measure = i == HEAP_TEMPORARY ? i : HEAP_SPACE - i;
    uint32_t name = profile_add_name(profile, heap_measure_names[measure]);
    profile->heap_events[measure] = profile_add_event(
        profile,
        (struct profile_event){name, .is_heap = true,
                               .is_bytes = measure == HEAP_ALLOC_SPACE || measure == HEAP_SPACE});
  }
}

static struct heap_measures totals_of(const Pb__HeapSample *sample) {
  uint64_t bytes = sample->has_peak_bytes ? sample->peak_bytes : sample->allocated_bytes;
  uint64_t blocks = sample->has_peak_bytes ? sample->peak_blocks : sample->allocations;
  uint64_t made = sample->has_true_allocations ? sample->true_allocations : blocks;
  uint64_t freed = sample->has_true_allocations ? sample->true_frees : sample->frees;
  return (struct heap_measures){{[HEAP_OBJECTS] = made - freed,
                                 [HEAP_ALLOC_OBJECTS] = made,
                                 [HEAP_ALLOC_SPACE] = bytes,
                                 [HEAP_SPACE] = bytes - sample->freed_bytes,
                                 [HEAP_TEMPORARY] = sample->temporary_allocations},
                                blocks};
}

void heap_dumps_add(struct heap_dumps *dumps, struct profile *profile, const Pb__HeapDump *dump,
                    uint32_t thread, bool is_wanted) {
  heap_dumps_add_events(profile);
  if (profile->heap_events[HEAP_SPACE] && dump->interval_bytes)
    profile_event(profile, profile->heap_events[HEAP_SPACE])->period = dump->interval_bytes;
  profile->cut_short += dump->has_overrun || dump->is_corrupted || dump->has_hit_guardrail ||
                        dump->is_rejected || dump->client_error;
  if (dump->statistics) profile->unfinished += dump->statistics->unfinished_stacks;
  uint64_t heap = dump->heap_name ? hash_bytes(dump->heap_name, strlen(dump->heap_name)) : 0;
  for (size_t i = 0; i < dump->n_samples; i++) {
    profile->has_sampled_counts |=
        !dump->samples[i]->has_true_allocations && dump->interval_bytes > 1;
    uint64_t site[] = {dump->pid, heap, dump->samples[i]->callstack_iid};
    uint32_t id = profile_intern(profile, &dumps->sites, site, sizeof site);
    profile->is_out_of_memory |= !VECTOR_RESERVE(&dumps->totals, id + (size_t)1);
    if (profile->is_out_of_memory) return;
    uint64_t length_ns = dump->samples[i]->has_peak_bytes
                             ? 0
                             : MAX(dump->end_ns - MIN(dump->start_ns, dump->end_ns), 1);
    profile->is_out_of_memory |=
        !VECTOR_PUSH(&dumps->pending, (struct heap_pending_sample){dump->samples[i]->callstack_iid,
                                                                   id, thread, is_wanted, length_ns,
                                                                   totals_of(dump->samples[i])});
  }
}

// A change counts as spread over the time since the state before.
static void add_change(struct profile *profile, const struct heap_pending_sample *sample,
                       struct profile_key key, uint64_t blocks, uint64_t change,
                       struct heap_moment moment) {
  uint32_t total = profile_add_sample(profile, key, blocks, change);
  if (!total || !change || !sample->length_ns || !profile->timeline.max_intervals ||
      (moment.measure &&
       strcmp(moment.measure, profile_text(profile, profile_event(profile, key.event)->name)) != 0))
    return;
  profile->heap_step_ns = MAX(profile->heap_step_ns, sample->length_ns);
  profile->is_out_of_memory |=
      !timeline_add(&profile->timeline, total, 0, moment.time_ns, sample->length_ns, change);
}

uint64_t heap_dumps_commit(struct heap_dumps *dumps, struct profile *profile,
                           const struct iid_table *own_stacks,
                           const struct iid_table *interned_stacks, struct heap_moment moment) {
  uint64_t left_out = 0;
  profile->heap_states++;
  VECTOR_EACH (sample, &dumps->pending) {
    uint32_t stack =
        iid_table_get(own_stacks, sample->iid) ?: iid_table_get(interned_stacks, sample->iid);
    struct heap_measures *last = &dumps->totals.items[sample->site];
    uint64_t blocks = sample->totals.sampled_blocks - last->sampled_blocks;
    if (sample->is_wanted) *(stack ? &profile->samples : &left_out) += blocks;
    if (!stack) continue;
    for (int measure = 0; sample->is_wanted && measure < HEAP_MEASURE_COUNT; measure++) {
      add_change(
          profile, sample,
          (struct profile_key){stack, sample->thread, .event = profile->heap_events[measure]},
          blocks, sample->totals.of[measure] - last->of[measure], moment);
    }
    *last = sample->totals;
  }
  dumps->pending.count = 0;
  return left_out;
}
