// Copies a receipt's ranges into the pool, a page at a time, and lists the pieces.
#pragma once

#include "src/profiling/capture/bpf/kernel/types.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, POOL_BLOCK_BYTES);
} pool SEC(".maps");

// Each CPU searches from a start of its own, so the same few blocks serve and stay in its caches.
static long try_next_block(__u32 attempt, const struct run *run) {
  struct shared_state *shared = run->shared;
  __u64 block = (run->cpu->home_block + attempt) % shared->block_count;
  barrier_var(block);
  if (block >= MAX_POOL_BLOCKS || shared->is_block_taken[block] ||
      __sync_val_compare_and_swap(&shared->is_block_taken[block], 0, 1))
    return 0;
  __sync_fetch_and_add(&shared->taken, 1);
  run->cpu->place = (struct pool_place){block + 1, 0};
  return 1;
}

static __always_inline bool has_room_for_step(struct pool_place place) {
  return place.block_plus_one && place.used_bytes <= POOL_BLOCK_BYTES - COPY_STEP_BYTES - 64;
}

CHECKED_ONCE long take_block(struct shared_state *shared, struct cpu_state *cpu) {
  if (!shared || !cpu || shared->taken - shared->returned >= shared->block_count) return 0;
  return bpf_loop(shared->block_count, try_next_block, &(struct run){shared, cpu}, 0);
}

static __always_inline void list_step(struct cpu_state *cpu, __u64 address, __u32 pool_offset,
                                      __u32 bytes) {
  __u64 count = cpu->receipt.piece_count, last = count - 1;
  barrier_var(last);
  if (last < MAX_RECEIPT_PIECES) {
    struct receipt_piece *piece = &cpu->room_for_pieces[last];
    if (piece->address + piece->bytes == address && pool_offset % POOL_BLOCK_BYTES &&
        piece->pool_offset + piece->bytes == pool_offset) {
      piece->bytes += bytes;
      return;
    }
  }
  barrier_var(count);
  if (count >= MAX_RECEIPT_PIECES) return;
  cpu->room_for_pieces[count] = (struct receipt_piece){address, pool_offset, bytes};
  cpu->receipt.piece_count = count + 1;
}

// Returns whether the range is done.
CHECKED_ONCE long copy_step(struct shared_state *shared, struct cpu_state *cpu) {
  if (!cpu) return 1;
  __u64 address = cpu->next_address, bytes = COPY_STEP_BYTES - address % COPY_STEP_BYTES;
  if (address >= cpu->end_address || cpu->receipt.piece_count >= MAX_RECEIPT_PIECES) return 1;
  if (!has_room_for_step(cpu->place)) take_block(shared, cpu);
  __u32 number = cpu->place.block_plus_one - 1;
  __u8 *block = has_room_for_step(cpu->place) ? bpf_map_lookup_elem(&pool, &number) : NULL;
  if (!block) {
    cpu->receipt.flags |= RECEIPT_NO_ROOM;
    return 1;
  }
  // The copy is fastest when both sides start at the same place in a cache line.
  __u64 offset = cpu->place.used_bytes + ((address - cpu->place.used_bytes) & 63);
  if (bytes > cpu->end_address - address) bytes = cpu->end_address - address;
  barrier_var(offset);
  barrier_var(bytes);
  if (offset > POOL_BLOCK_BYTES - COPY_STEP_BYTES || bytes > COPY_STEP_BYTES) return 1;
  if (!bpf_probe_read_user(block + offset, bytes, (const void *)address)) {
    list_step(cpu, address, number * POOL_BLOCK_BYTES + offset, bytes);
    cpu->place.used_bytes = offset + bytes;
  } else if (address >= cpu->reach_address) {
    return 1;
  }
  cpu->next_address = address + bytes;
  return 0;
}

static long copy_next_step(__u32 step, const struct run *run) {
  (void)step;
  return copy_step(run->shared, run->cpu) != 0;
}

// Copies at most `allowance` bytes of a range, and leaves it as what was covered. A stack whose end
// is not known is copied for `reach` bytes, and on to the length of a short copy while it is
// resident. Returns how much of the allowance it took.
CHECKED_ONCE __u64 copy_range(struct shared_state *shared, struct cpu_state *cpu,
                              struct receipt_range *range, __u64 allowance, __u64 reach) {
  if (!cpu || !range || !range->start) return 0;
  __u64 bytes = range->end - range->start;
  if (!range->end) {
    cpu->receipt.flags |= RECEIPT_END_GUESSED;
    bytes = reach > SHORT_COPY_BYTES ? reach : SHORT_COPY_BYTES;
  }
  cpu->next_address = range->start;
  cpu->end_address = range->start + (bytes < allowance ? bytes : allowance);
  cpu->reach_address = range->end ?: range->start + reach;
  bpf_loop(allowance / COPY_STEP_BYTES + 2, copy_next_step, &(struct run){shared, cpu}, 0);
  range->is_cut = cpu->next_address != range->end;
  range->end = cpu->next_address;
  return range->end - range->start;
}

// Gives back each block when the pieces leave it, and after the last piece the present one.
static long give_back_block(__u32 index, const struct run *run) {
  struct cpu_state *cpu = run->cpu;
  __u64 block = cpu->found - 1, next = cpu->place.block_plus_one, at = index;
  barrier_var(at);
  if (at < cpu->receipt.piece_count && at < MAX_RECEIPT_PIECES)
    next = cpu->room_for_pieces[at].pool_offset / POOL_BLOCK_BYTES + 1;
  if (at > cpu->receipt.piece_count) next = 0;
  cpu->found = next;
  barrier_var(block);
  if (block >= MAX_POOL_BLOCKS || block + 1 == next || block + 1 == cpu->first_place.block_plus_one)
    return 0;
  __sync_fetch_and_add(&run->shared->taken, -1);
  __sync_lock_test_and_set(&run->shared->is_block_taken[block], 0);
  return 0;
}

// Takes back a copy that the capture will never hear of.
CHECKED_ONCE long undo_copy(struct shared_state *shared, struct cpu_state *cpu) {
  if (!shared || !cpu) return 0;
  cpu->found = 0;
  bpf_loop(cpu->receipt.piece_count + 2, give_back_block, &(struct run){shared, cpu}, 0);
  cpu->place = cpu->first_place;
  return cpu->receipt.piece_count = 0;
}
