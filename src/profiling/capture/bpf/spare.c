#include "src/profiling/capture/bpf/spare.h"

#include "src/base/handle.h"

// The kernel cannot swap the pool out. This is its size at 100 Hz on 64 CPUs.
#define MAX_POOL_BYTES (32 * MIB)
enum { KEPT_FOR_MS = 10 * 60 * 1000 };

static void drop(struct bpf_spare *spare) {
  bpf_sampler_unload(&spare->sampler);
  spare->sampler = (struct bpf_sampler){0};
}

static void on_expiry(uv_timer_t *timer) { drop(timer->data); }

bool bpf_spare_init(struct bpf_spare *spare, uv_loop_t *loop) {
  return (spare->expiry = handle_new_timer(loop, spare));
}

void bpf_spare_deinit(struct bpf_spare *spare) {
  drop(spare);
  handle_close(spare->expiry);
  spare->expiry = NULL;
}

bool bpf_spare_take_or_load(struct bpf_spare *spare, struct bpf_sampler *sampler,
                            struct error *error) {
  if (spare && spare->sampler.object && sampler->kind == SAMPLER_OF_OVERFLOWS &&
      spare->sampler.block_count == sampler->block_count && bpf_sampler_reuse(&spare->sampler)) {
    *sampler = spare->sampler;
    spare->sampler = (struct bpf_sampler){0};
    return true;
  }
  return bpf_sampler_load(sampler, error);
}

// The kernel's count of a tracepoint's misses cannot start again, and the pool for waits is large.
void bpf_spare_keep_or_unload(struct bpf_spare *spare, struct bpf_sampler *sampler) {
  if (!spare || !spare->expiry || !sampler->shared || sampler->kind != SAMPLER_OF_OVERFLOWS ||
      (size_t)sampler->block_count * POOL_BLOCK_BYTES > MAX_POOL_BYTES)
    return bpf_sampler_unload(sampler);
  drop(spare);
  bpf_sampler_set_aside(sampler);
  spare->sampler = *sampler;
  uv_timer_start(spare->expiry, on_expiry, KEPT_FOR_MS, 0);
}
