#include "src/profiling/capture/bpf/receipt.h"

void receipt_drop(struct held_receipt *held) {
  VECTOR_EACH (loan, &held->loans) loan_release(*loan);
  held->loans.count = 0;
  held->is_valid = false;
}

void receipt_deinit(struct held_receipt *held) {
  receipt_drop(held);
  if (held->open_block) loan_release(held->open_block);
  VECTOR_FREE(&held->loans);
  buffer_deinit(&held->stack);
  buffer_deinit(&held->runtime_bytes);
}

// Even without the memory to keep them, the blocks must go back in their turn.
static bool hold_block(struct held_receipt *held, struct pool *pool, uint32_t number) {
  struct loan *loan = &pool->blocks[number].loan;
  if (held->open_block != loan) {
    if (held->open_block) loan_release(held->open_block);
    held->open_block = pool_hold(pool, number);
  }
  if (held->loans.count && held->loans.items[held->loans.count - 1] == loan) return true;
  return VECTOR_PUSH(&held->loans, loan) && pool_hold(pool, number);
}

static void describe(struct scattered_stack *stack, const struct receipt *head,
                     const struct receipt_piece *pieces, const struct pool *pool) {
  *stack = (struct scattered_stack){.parked_pc = head->parked_pc,
                                    .parked_link = head->parked_link,
                                    .is_end_guessed = head->flags & RECEIPT_END_GUESSED,
                                    .piece_count = head->stack_piece_count};
  for (size_t i = 0; i < COUNT_OF(stack->ranges); i++) {
    const struct receipt_range *range = &head->ranges[i];
    stack->ranges[i] = (struct stack_range){range->start, range->end, range->is_cut};
  }
  for (uint32_t i = 0; i < head->stack_piece_count; i++) {
    stack->pieces[i] = (struct stack_piece){pool->bytes + pieces[i].pool_offset, pieces[i].address,
                                            pieces[i].bytes};
    stack->first_run += stack->first_run == i &&
                        (!i || pieces[i].address >= pieces[i - 1].address + pieces[i - 1].bytes);
  }
}

void receipt_take(struct held_receipt *held, struct pool *pool, struct cursor in) {
  receipt_drop(held);
  const struct receipt *head = cursor_take(&in, sizeof *head);
  const struct receipt_piece *pieces =
      head ? cursor_take_array(&in, head->piece_count, sizeof *pieces) : NULL;
  if (!pieces) return;
  held->head = *head;
  bool is_whole = head->stack_piece_count <= head->piece_count;
  for (const struct receipt_piece *piece = pieces; piece < pieces + head->piece_count; piece++) {
    uint32_t number = piece->pool_offset / POOL_BLOCK_BYTES;
    is_whole &= number < pool->block_count &&
                piece->bytes <= POOL_BLOCK_BYTES - piece->pool_offset % POOL_BLOCK_BYTES &&
                hold_block(held, pool, number);
  }
  buffer_clear(&held->stack);
  void *stack = buffer_room(&held->stack, scattered_stack_bytes(head->piece_count));
  if (!is_whole || !stack) return receipt_drop(held);
  describe(stack, head, pieces, pool);
  buffer_clear(&held->runtime_bytes);
  for (uint32_t i = head->stack_piece_count; i < head->piece_count; i++)
    buffer_append(&held->runtime_bytes, pool->bytes + pieces[i].pool_offset, pieces[i].bytes);
  held->is_valid = true;
}
