#include "src/profiling/arch/stack.h"

static const uint8_t *find_in_run(const struct stack_piece *pieces, size_t count, uint64_t address,
                                  size_t bytes) {
  if (!count) return NULL;
  while (count > 1) {
    size_t half = count / 2;
    if (pieces[half].start <= address) pieces += half;
    count -= half;
  }
  uint64_t offset = address - pieces->start;
  return offset < pieces->size && pieces->size - offset >= bytes ? pieces->bytes + offset : NULL;
}

const uint8_t *scattered_stack_find(const struct scattered_stack *stack, uint64_t address,
                                    size_t bytes) {
  return find_in_run(stack->pieces, stack->first_run, address, bytes)
             ?: find_in_run(stack->pieces + stack->first_run, stack->piece_count - stack->first_run,
                            address, bytes);
}

struct stack_copy scattered_stack_as_copy(const struct scattered_stack *stack) {
  struct stack_copy copy = {.start = stack->ranges[0].start, .scattered = stack};
  if (stack->piece_count && stack->pieces[0].start == copy.start) {
    copy.bytes = stack->pieces[0].bytes;
    copy.size = stack->pieces[0].size;
  }
  return copy;
}
