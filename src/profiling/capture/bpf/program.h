// Loads the BPF programs, which are part of this binary, and maps the memory that they share.
// Nothing is pinned, so the kernel drops all of it with our last descriptor and mapping.
#pragma once

#include <stdint.h>

#include "src/base/error.h"
#include "src/profiling/capture/bpf/shared.h"
#include "src/profiling/runtimes/list.h"

enum sampler_kind { SAMPLER_OF_OVERFLOWS, SAMPLER_OF_TRACEPOINT, SAMPLER_OF_WAITS };

struct bpf_sampler {
  // The caller sets these, and zeroes the rest:
  enum sampler_kind kind;
  uint32_t block_count;

  uint32_t cpu_count;  // Of those that can ever be online.
  struct bpf_object *object;
  int fd;  // Of the program. The object owns it.
  struct shared_state *shared;
  struct cpu_state *cpus;
  uint8_t *blocks;  // A caller that takes this away must unmap it.
  enum { COPIER_NOT_TRIED, COPIER_LOADED, COPIER_REFUSED } copiers[RUNTIME_ID_LIMIT];
};

// On failure it sets the cause and the remedy. The sampler needs an unload whether or not this
// succeeds.
bool bpf_sampler_load(struct bpf_sampler *sampler, struct error *error);
void bpf_sampler_unload(struct bpf_sampler *sampler);

// Leaves the programs loaded, with none of their memory mapped and no event of theirs open.
void bpf_sampler_set_aside(struct bpf_sampler *sampler);
// Makes such a sampler as it was after its load, but for the copiers that it has.
bool bpf_sampler_reuse(struct bpf_sampler *sampler);

// Loads the copier of a runtime, if that has one, and notes the outcome in `copiers`. On failure it
// sets the cause and the remedy.
bool bpf_sampler_load_copier(struct bpf_sampler *sampler, uint32_t runtime, struct error *error);

// Loads the hooks of a sampler of waits, and attaches none. Null, with the cause and the remedy, on
// failure.
struct bpf_object *bpf_sampler_load_hooks(const struct bpf_sampler *sampler, struct error *error);

// Takes what `uname -r` and `uname -v` print. On failure it sets the cause and the remedy.
bool bpf_sampler_suits_kernel(const char *release, const char *version, struct error *error);

// Whether a load is likely to work, in a thousandth of a load's time.
bool bpf_sampler_may_load(void);

// Gives the program a CPU's two events to write to. Sets errno on failure.
bool bpf_sampler_set_outputs(const struct bpf_sampler *sampler, uint32_t cpu, int receipts,
                             int wakeup);

// How often the kernel has skipped a tracepoint's program. Zero before Linux 6.7.
uint64_t bpf_sampler_read_misses(const struct bpf_sampler *sampler);
