// The runtime's slice `allgs` has every `g`, with the main goroutine's first. No name leads to it
// in a stripped file, so it is found by that shape.
#include "src/profiling/runtimes/go/goroutines.h"

// The words of a `g`. Its saved registers lost a word in Go 1.25, and in 1.23 one was added after
// those.
enum {
  STACK_START,
  STACK_END,
  PARKED_SP = 7,
  PARKED_PC,
  SELF,
  FIRST_LINK = 11,
  FIRST_TOP_SP = 16,
  TOP_SP_TO_STATUS = 2,
  TOP_SP_TO_ID = 3,
  // So many take in a count that rises whenever it leaves a thread.
  GOROUTINE_WORDS = 32,
};

enum { RUNNABLE = 1, WAITING = 4, PREEMPTED = 9, BEING_SCANNED = 0x1000 };
enum { MAX_STACK_BYTES = 256 * 1024, MAX_VARIABLES_BYTES = 64 * 1024 * 1024 };

struct goroutine {
  uint64_t words[GOROUTINE_WORDS];
};

static bool read_goroutine(struct inspection *inspection, uint64_t address,
                           struct goroutine *goroutine) {
  return inspection->read_now(inspection, address, goroutine, sizeof *goroutine) &&
         goroutine->words[SELF] == address;
}

// The index of the word with its status, if the slice at the address starts with the goroutine
// whose id is 1. Otherwise zero.
static size_t find_status_word(struct inspection *inspection, uint64_t slice) {
  uint64_t items = inspection_word(inspection, slice);
  uint64_t count = inspection_word(inspection, slice + 8);
  struct goroutine first;
  if (!may_be_pointer(items) || !count || count > inspection_word(inspection, slice + 16) ||
      count > UINT32_MAX || !read_goroutine(inspection, inspection_word(inspection, items), &first))
    return 0;
  for (size_t top = FIRST_TOP_SP; top <= FIRST_TOP_SP + 1; top++) {
    if (first.words[STACK_END] - first.words[top] < KIB && first.words[top + TOP_SP_TO_ID] == 1)
      return top + TOP_SP_TO_STATUS;
  }
  return 0;
}

// `allgptr` points to the same items. A pointer follows that one, which is too large for a length.
static uint64_t find_slice(struct inspection *inspection) {
  const struct inspection_request *request = &inspection->request;
  uint64_t start = request->layout.words[GO_VARIABLES_START] + request->bias;
  uint64_t bytes = MIN(request->layout.words[GO_VARIABLES_BYTES], MAX_VARIABLES_BYTES);
  for (uint64_t offset = 0; offset < bytes; offset += sizeof offset)
    if (find_status_word(inspection, start + offset)) return start + offset;
  return 0;
}

// A goroutine that waits is in calls that all keep frame pointers. Their return addresses tell its
// stack from others, whose variables differ in any case. The copy starts at `start`.
static uint64_t hash_returns(const struct goroutine *goroutine, uint64_t start,
                             struct cursor copy) {
  uint64_t hash = hash_mix(goroutine->words[PARKED_PC]) + copy.left, frame[2];
  uint64_t fp = goroutine->words[FIRST_LINK + 1];
  if (fp - start >= copy.left) fp = goroutine->words[FIRST_LINK + 2];
  if (fp - start >= copy.left) return hash_mix(start);
  for (;; fp = frame[0]) {
    struct cursor record = cursor_at(copy.at, copy.left, fp - start);
    cursor_read(&record, frame, sizeof frame);
    hash = hash_mix(hash ^ frame[1]) + (fp - start);
    if (frame[0] <= fp || frame[0] - start >= copy.left) return hash;
  }
}

// On arm64 a frame pointer is saved in the word below its frame.
static void add_goroutine(struct inspection *inspection, uint64_t address, size_t status_word,
                          uint8_t *copy) {
  struct goroutine goroutine, again;
  const uint64_t *words = goroutine.words;
  if (!read_goroutine(inspection, address, &goroutine)) return;
  uint32_t status = (uint32_t)words[status_word] & ~BEING_SCANNED;
  uint64_t sp = words[PARKED_SP], start = sp - sizeof sp;
  uint32_t bytes = MIN(words[STACK_END] - sp, MAX_STACK_BYTES);
  if ((status != WAITING && status != RUNNABLE && status != PREEMPTED) ||
      sp <= words[STACK_START] || sp >= words[STACK_END] ||
      !inspection->read_now(inspection, start, copy, sizeof sp + bytes) ||
      !read_goroutine(inspection, address, &again) || memcmp(&goroutine, &again, sizeof again) != 0)
    return;
  uint64_t key = status == WAITING
                     ? hash_returns(&goroutine, start, cursor_over(copy, sizeof sp + bytes))
                     : hash_mix(address);
  inspection_add_task(inspection, key,
                      (struct task_record){.bytes = bytes,
                                           words[PARKED_PC],
                                           sp,
                                           words[FIRST_LINK] ?: words[FIRST_LINK + 1],
                                           status != WAITING,
                                           bytes == MAX_STACK_BYTES},
                      copy + sizeof sp);
}

void go_goroutines_list(struct inspection *inspection) {
  uint64_t slice = inspection->request.hint = inspection->request.hint ?: find_slice(inspection);
  size_t status_word = slice ? find_status_word(inspection, slice) : 0;
  AUTO_FREE uint8_t *copy = status_word ? malloc(sizeof(uint64_t) + MAX_STACK_BYTES) : NULL;
  uint64_t items = inspection_word(inspection, slice);
  uint64_t count = inspection_word(inspection, slice + 8);
  for (uint64_t i = 0; copy && i < MIN(count, MAX_TASKS); i++)
    add_goroutine(inspection, inspection_word(inspection, items + 8 * i), status_word, copy);
}
