#include "src/profiling/capture/bpf/receipt.h"

#include <sys/mman.h>

#include "test/unit/unit.h"

enum { BLOCKS = 4, STACK = 0x100000 };

static struct shared_state shared;

struct record {
  struct receipt head;
  struct receipt_piece pieces[8];
};

// Each word of it holds its own offset.
static struct pool *full_pool(void) {
  size_t bytes = (size_t)BLOCKS * POOL_BLOCK_BYTES;
  uint64_t *words = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t i = 0; i < bytes / 8; i++) words[i] = 8 * i;
  for (int i = 0; i < BLOCKS; i++) shared.is_block_taken[i] = true;
  return pool_create((uint8_t *)words, BLOCKS, &shared);
}

static void take(struct held_receipt *held, struct pool *pool, struct record record) {
  record.head.ranges[0].start = STACK;
  while (record.pieces[record.head.piece_count].bytes) record.head.piece_count++;
  record.head.stack_piece_count = record.head.piece_count;
  receipt_take(held, pool, cursor_over(&record, sizeof record));
}
#define TAKE(held, pool, ...) take(held, pool, (struct record){.pieces = {__VA_ARGS__}})

static uint64_t word_at(const struct held_receipt *held, uint64_t address) {
  struct stack_copy stack =
      scattered_stack_as_copy((const struct scattered_stack *)held->stack.data);
  uint64_t word;
  return stack_read(&stack, address, &word) ? word : UINT64_MAX;
}

TEST(each_word_comes_from_its_piece_and_none_from_a_gap) {
  struct pool *pool = full_pool();
  struct held_receipt held = {0};
  TAKE(&held, pool, {STACK, 64, 128}, {STACK + 4096, POOL_BLOCK_BYTES, 4096},
       {STACK + 16384, POOL_BLOCK_BYTES + 4096, 16}, {STACK - 8192, POOL_BLOCK_BYTES + 8192, 64});
  assert_int_equal(word_at(&held, STACK + 120), 184);
  assert_int_equal(word_at(&held, STACK + 4096), POOL_BLOCK_BYTES);
  assert_int_equal(word_at(&held, STACK + 16392), POOL_BLOCK_BYTES + 4104);
  assert_int_equal(word_at(&held, STACK - 8184), POOL_BLOCK_BYTES + 8200);
  const int64_t gaps[] = {-8200, -8, 124, 128, 4088, 8192, 16400};
  for (size_t i = 0; i < COUNT_OF(gaps); i++)
    assert_int_equal(word_at(&held, STACK + gaps[i]), UINT64_MAX);
  receipt_deinit(&held);
  pool_close(pool);
}

TEST(a_block_goes_back_when_the_program_and_the_unwinder_have_left_it) {
  struct pool *pool = full_pool();
  struct held_receipt held = {0};
  TAKE(&held, pool, {STACK, 0, 64});
  receipt_drop(&held);
  assert_true(shared.is_block_taken[0]);
  TAKE(&held, pool, {STACK, 64, 64}, {STACK + 64, POOL_BLOCK_BYTES, 64});
  struct loan *lent = pool_hold(pool, 1);
  TAKE(&held, pool, {STACK, 2 * POOL_BLOCK_BYTES, 64});
  assert_false(shared.is_block_taken[0]);
  assert_true(shared.is_block_taken[1]);
  pool_close(pool);
  receipt_deinit(&held);
  assert_int_equal(pool->bytes[POOL_BLOCK_BYTES + 8], 8);
  loan_release(lent);
}

TEST(a_piece_outside_the_pool_is_refused) {
  struct pool *pool = full_pool();
  struct held_receipt held = {0};
  TAKE(&held, pool, {STACK, BLOCKS * POOL_BLOCK_BYTES, 8});
  assert_false(held.is_valid);
  TAKE(&held, pool, {STACK, BLOCKS * POOL_BLOCK_BYTES - 8, 16});
  assert_false(held.is_valid);
  receipt_deinit(&held);
  pool_close(pool);
}
