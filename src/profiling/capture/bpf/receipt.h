// Reads a receipt from a ring, and holds the blocks that it points into.
#pragma once

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "src/base/vector.h"
#include "src/profiling/arch/stack.h"
#include "src/profiling/capture/bpf/pool.h"

// A CPU's latest receipt. All zeros is none.
struct held_receipt {
  bool is_valid;
  struct receipt head;
  struct buffer stack;  // A struct scattered_stack.
  struct buffer runtime_bytes;
  VECTOR(struct loan *) loans;
  // The program goes on writing to a block until one of its pieces is in another.
  struct loan *open_block;
};

// Replaces the held receipt. If the new one is malformed or memory runs out, none is held.
void receipt_take(struct held_receipt *held, struct pool *pool, struct cursor in);
void receipt_drop(struct held_receipt *held);
void receipt_deinit(struct held_receipt *held);
