#include "src/profiling/disassembly/callees.h"

#include <fnmatch.h>

#include "src/base/macros.h"
#include "src/base/vector.h"
#include "src/profiling/elf/plt_stubs.h"

enum { MAX_DEPTH = 8, MAX_INSTRUCTIONS_EACH = 2000, MAX_INSTRUCTIONS = 200 * 1000 };

enum verdict { VERDICT_NONE, VERDICT_RETURNS, VERDICT_NEVER_RETURNS };

// Functions of the C and C++ libraries. error() returns or not by its first argument.
static bool never_returns(const char *name) {
  static const char *const patterns[] = {"abort",
                                         "exit",
                                         "_[eE]xit",
                                         "quick_exit",
                                         "pthread_exit",
                                         "thrd_exit",
                                         "err",
                                         "errx",
                                         "verr",
                                         "verrx",
                                         "*longjmp",
                                         "__longjmp_chk",
                                         "__assert*",
                                         "__*_fail",
                                         "__libc_start_main",
                                         "__pthread_unwind*",
                                         "_Unwind_Resume",
                                         "__cxa_*throw*",
                                         "__cxa_bad_*",
                                         "__cxa_*_virtual",
                                         "__cxa_call_*",
                                         "_ZSt*__throw_*",
                                         "_ZSt*_fail*",
                                         "_ZSt9terminatev",
                                         "_ZSt17rethrow_exception*"};
  for (size_t i = 0; i < COUNT_OF(patterns); i++) {
    if (!fnmatch(patterns[i], name, 0)) return true;
  }
  return false;
}

// A search of one function for a way to its return.
struct search {
  struct hash_map seen;
  VECTOR(uint64_t) starts;           // Of runs of code that are yet to be read.
  VECTOR(struct instruction) calls;  // Passed last, since each may take a search of its own.
};

// Reads on from an address. True if it comes to a return, or to code that we cannot follow.
static bool read_run(struct callees *callees, struct search *search, uint64_t address) {
  while (!hash_map_get(&search->seen, address)) {
    if (++callees->decoded > MAX_INSTRUCTIONS || search->seen.count > MAX_INSTRUCTIONS_EACH ||
        !hash_map_put_id(&search->seen, address, 1)) {
      return true;
    }
    struct instruction next = decoder_read(callees->decoder, address);
    address += next.size;
    if (next.flow == FLOW_RETURN || next.flow == FLOW_UNKNOWN) return true;
    if (next.flow == FLOW_TRAP) break;
    if (next.flow == FLOW_CALL || (next.flow == FLOW_JUMP && next.target_kind != TARGET_DIRECT))
      return !VECTOR_PUSH(&search->calls, next);
    if (next.flow == FLOW_JUMP) address = next.target;
    if (next.flow == FLOW_BRANCH && !VECTOR_PUSH(&search->starts, next.target)) return true;
  }
  return false;
}

static bool may_return(struct callees *callees, const struct instruction *call, int depth);

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH ends it.
static bool search_function(struct callees *callees, uint64_t start, int depth) {
  struct search search = {0};
  bool is_found = read_run(callees, &search, start);
  while (!is_found && (search.starts.count || search.calls.count)) {
    if (search.starts.count) {
      is_found = read_run(callees, &search, search.starts.items[--search.starts.count]);
      continue;
    }
    struct instruction call = search.calls.items[--search.calls.count];
    is_found = may_return(callees, &call, depth + 1) &&
               (call.flow == FLOW_JUMP || read_run(callees, &search, call.address + call.size));
  }
  hash_map_deinit(&search.seen);
  VECTOR_FREE(&search.starts);
  VECTOR_FREE(&search.calls);
  return is_found;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool may_return(struct callees *callees, const struct instruction *call, int depth) {
  if (call->target_kind == TARGET_COMPUTED) return true;
  if (call->target_kind == TARGET_IN_SLOT && !callees->has_read_slots) {
    callees->has_read_slots = true;
    plt_stubs_read_slots(callees->decoder->file, &callees->slots);
  }
  enum verdict verdict = hash_map_get_id(&callees->verdicts, call->target);
  if (verdict) return verdict == VERDICT_RETURNS;
  const struct got_slot *slot = hash_map_get(&callees->slots, call->target);
  if (slot && slot->name && !slot->definition) return !never_returns(slot->name);
  uint64_t start = call->target_kind == TARGET_DIRECT ? call->target : slot ? slot->definition : 0;
  // A way to the return that leads through the function itself proves nothing.
  if (!start || depth > MAX_DEPTH ||
      !hash_map_put_id(&callees->verdicts, call->target, VERDICT_NEVER_RETURNS)) {
    return true;
  }
  return search_function(callees, start, depth) &&
         hash_map_put_id(&callees->verdicts, call->target, VERDICT_RETURNS);
}

bool callees_may_return(struct callees *callees, const struct instruction *call) {
  return may_return(callees, call, 0);
}

void callees_deinit(struct callees *callees) {
  hash_map_deinit(&callees->verdicts);
  hash_map_free_all(&callees->slots);
}
