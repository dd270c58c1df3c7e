// Copies a receipt's ranges into the pool, and lists the pieces.
#pragma once

#include "src/profiling/capture/bpf/kernel/types.h"

ARRAY_MAP(pool, POOL_BLOCK_BYTES, BPF_F_MMAPABLE);

// Each CPU searches from a start of its own, so the same few blocks serve and stay in its caches.
static long try_next_block(__u32 attempt, const struct run *run) {
  struct shared_state *shared = run->shared;
  __u32 block = (run->cpu->first_block_to_try + attempt) % shared->block_count;
  __u32 *is_taken = &shared->is_block_taken[AT_MOST(block, MAX_POOL_BLOCKS - 1)];
  if (*is_taken || __sync_val_compare_and_swap(is_taken, 0, 1)) return 0;
  __sync_fetch_and_add(&shared->taken, 1);
  run->cpu->place = (struct pool_place){block + 1, 0};
  return 1;
}

VERIFIED_ONCE long take_block(struct shared_state *shared, struct cpu_state *cpu) {
  if (!shared || !cpu || shared->taken - shared->returned >= shared->block_count) return 0;
  return bpf_loop(shared->block_count, try_next_block, &(struct run){shared, cpu}, 0);
}

// The copy is fastest when both sides start at the same place in a cache line.
static __always_inline __u32 offset_for(struct pool_place place, __u64 address) {
  return place.used_bytes + ((address - place.used_bytes) & 63);
}

static __always_inline bool has_room_for_step(struct pool_place place, __u64 address) {
  return place.block_plus_one && offset_for(place, address) <= POOL_BLOCK_BYTES - LONG_STEP_BYTES;
}

static __always_inline struct receipt_piece *piece_at(struct cpu_state *cpu, __u32 index) {
  return &cpu->pieces[AT_MOST(index, MAX_RECEIPT_PIECES - 1)];
}

static __always_inline void list_step(struct cpu_state *cpu, __u64 address, __u32 pool_offset,
                                      __u32 bytes) {
  __u32 count = cpu->receipt.piece_count;
  struct receipt_piece *last = piece_at(cpu, count - 1);
  if (count && last->address + last->bytes == address && pool_offset % POOL_BLOCK_BYTES &&
      last->pool_offset + last->bytes == pool_offset) {
    last->bytes += bytes;
    return;
  }
  *piece_at(cpu, count) = (struct receipt_piece){address, pool_offset, bytes};
  cpu->receipt.piece_count = count + 1;
}

// Returns whether the range is done.
VERIFIED_ONCE long copy_step(struct shared_state *shared, struct cpu_state *cpu) {
  if (!cpu) return 1;
  __u64 address = cpu->next_address, bytes = cpu->step_bytes - address % COPY_STEP_BYTES;
  if (address >= cpu->end_address || cpu->receipt.piece_count >= MAX_RECEIPT_PIECES) return 1;
  if (!has_room_for_step(cpu->place, address)) take_block(shared, cpu);
  __u32 number = cpu->place.block_plus_one - 1, offset = offset_for(cpu->place, address);
  __u8 *block = has_room_for_step(cpu->place, address) ? bpf_map_lookup_elem(&pool, &number) : NULL;
  if (!block) {
    cpu->receipt.flags |= RECEIPT_NO_ROOM;
    return 1;
  }
  if (bytes > cpu->end_address - address) bytes = cpu->end_address - address;
  __u8 *out = block + AT_MOST(offset, POOL_BLOCK_BYTES - LONG_STEP_BYTES);
  bytes = AT_MOST(bytes, LONG_STEP_BYTES);
  if (cpu->runtime_bytes
          ? !bpf_probe_read_kernel(out, bytes, (const void *)(cpu->runtime_bytes + address))
          : !bpf_probe_read_user(out, bytes, (const void *)address)) {
    list_step(cpu, address, number * POOL_BLOCK_BYTES + offset, bytes);
    cpu->place.used_bytes = offset + bytes;
  } else if (cpu->step_bytes == LONG_STEP_BYTES) {
    cpu->step_bytes = COPY_STEP_BYTES;
    return 0;
  } else if (address >= cpu->guessed_end) {
    return 1;
  }
  cpu->next_address = address + bytes;
  return cpu->next_address == cpu->end_address;
}

static long copy_next_step(__u32 step, const struct run *run) {
  (void)step;
  return copy_step(run->shared, run->cpu) != 0;
}

// Copies at most `max_bytes` bytes of a range, and leaves it as what was covered. A stack whose end
// is not known is copied for `guessed_bytes` bytes, and on to the length of a short copy while it
// is resident. Returns how many bytes it covered.
VERIFIED_ONCE __u64 copy_range(struct shared_state *shared, struct cpu_state *cpu,
                               struct receipt_range *range, __u64 max_bytes, __u64 guessed_bytes) {
  if (!cpu || !range || !range->start) return 0;
  __u64 bytes = range->end - range->start;
  if (!range->end) {
    cpu->receipt.flags |= RECEIPT_END_GUESSED;
    bytes = guessed_bytes > SHORT_COPY_BYTES ? guessed_bytes : SHORT_COPY_BYTES;
  }
  cpu->step_bytes = LONG_STEP_BYTES;
  cpu->next_address = range->start;
  cpu->end_address = range->start + (bytes < max_bytes ? bytes : max_bytes);
  cpu->guessed_end = range->end ?: range->start + guessed_bytes;
  bpf_loop(max_bytes / COPY_STEP_BYTES + 3, copy_next_step, &(struct run){shared, cpu}, 0);
  range->is_cut = cpu->next_address != range->end;
  range->end = cpu->next_address;
  return range->end - range->start;
}

// Appends what a runtime's copier has left in its scratch.
VERIFIED_ONCE long copy_runtime_bytes(struct shared_state *shared, struct cpu_state *cpu,
                                      const struct runtime_copy *copy) {
  if (!cpu || !copy) return 0;
  cpu->receipt.runtime = copy->runtime;
  cpu->step_bytes = LONG_STEP_BYTES;
  cpu->next_address = 0;
  cpu->end_address = copy->size;
  cpu->runtime_bytes = (__u64)copy->bytes;
  bpf_loop(RUNTIME_MAX_COPY_BYTES / LONG_STEP_BYTES, copy_next_step, &(struct run){shared, cpu}, 0);
  return cpu->runtime_bytes = 0;
}

// Gives back each block when the pieces leave it, and after the last piece the present one.
static long give_back_block(__u32 index, const struct run *run) {
  struct cpu_state *cpu = run->cpu;
  __u64 left = cpu->found, next = index > cpu->receipt.piece_count ? 0 : cpu->place.block_plus_one;
  if (index < cpu->receipt.piece_count)
    next = piece_at(cpu, index)->pool_offset / POOL_BLOCK_BYTES + 1;
  cpu->found = next;
  if (!left || left == next || left == cpu->first_place.block_plus_one) return 0;
  __sync_fetch_and_add(&run->shared->taken, -1);
  __sync_lock_test_and_set(&run->shared->is_block_taken[AT_MOST(left - 1, MAX_POOL_BLOCKS - 1)], 0);
  return 0;
}

// Takes back a copy that the capture will never hear of.
VERIFIED_ONCE long undo_copy(struct shared_state *shared, struct cpu_state *cpu) {
  if (!shared || !cpu) return 0;
  cpu->found = 0;
  bpf_loop(cpu->receipt.piece_count + 2, give_back_block, &(struct run){shared, cpu}, 0);
  cpu->place = cpu->first_place;
  return cpu->receipt.piece_count = cpu->receipt.stack_piece_count = 0;
}
