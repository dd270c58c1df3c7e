// A daemon's last sampler, kept loaded for its next session: verifying the programs costs more than
// all else in a short one. It is attached to nothing and not pinned. It belongs to the loop thread.
#pragma once

#include <uv.h>

#include "src/profiling/capture/bpf/program.h"

// All zeros is one that keeps nothing.
struct bpf_spare {
  struct bpf_sampler sampler;  // It has no object unless one is kept.
  uv_timer_t *expiry;
};

// False when out of memory.
bool bpf_spare_init(struct bpf_spare *spare, uv_loop_t *loop);
void bpf_spare_deinit(struct bpf_spare *spare);

// As bpf_sampler_load and bpf_sampler_unload. `spare` may be null. A sampler is kept only if its
// events are closed and nothing reads its pool any more.
bool bpf_spare_take_or_load(struct bpf_spare *spare, struct bpf_sampler *sampler,
                            struct error *error);
void bpf_spare_keep_or_unload(struct bpf_spare *spare, struct bpf_sampler *sampler);
