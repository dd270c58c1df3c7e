// replay compare|time SECONDS COMMAND...: samples the command at 10 kHz, and replays the samples.
// It compares our stacks with libunwind's, or times each stage. Each line is a name and a number.
#include <math.h>
#include <stdio.h>

#include "src/base/clock.h"
#include "src/profiling/helper/helper_main.h"
#include "src/profiling/runtimes/readers.h"
#include "test/bench/oracle.h"
#include "test/bench/saturation.h"
#include "test/bench/stages.h"

struct replay {
  struct recorded recorded;
  struct unwinder unwinder;
  struct buffer definitions;
  struct frame_table frames;
  struct oracle oracle;
  uint64_t addresses[MAX_USER_FRAMES];
};

static struct unwound walk(struct replay *replay, const struct stack_sample *sample) {
  struct unwound result = {.frames = replay->unwinder.frames};
  unwinder_walk(&replay->unwinder, sample, &result);
  return result;
}

static void compare(struct replay *replay) {
  size_t compared = 0, different = 0;
  VECTOR_EACH (sample, &replay->recorded.samples) {
    struct unwound ours = walk(replay, sample);
    size_t depth = oracle_walk(&replay->oracle, sample, replay->addresses);
    if (ours.end == STACK_TRUNCATED || ours.end == STACK_NOT_RESIDENT) continue;
    bool is_same = depth <= ours.depth;
    for (size_t i = 0; is_same && i < depth; i++) {
      is_same = frame_table_frame(&replay->frames,
                                  frame_table_at(&replay->frames, ours.frames[i].location))
                    ->address == replay->addresses[i];
    }
    // libunwind gives up in an epilogue, at a register that is saved below the stack pointer.
    compared += depth == ours.depth;
    different += !is_same;
  }
  printf("samples %zu\ncompared %zu\ndifferent %zu\n", replay->recorded.samples.count, compared,
         different);
}

// Each stack is copied first, as the loop thread has done by the time that the unwinder sees it.
static double time_walks(struct replay *replay, bool is_ours) {
  enum { BATCH = 32 };
  static uint8_t copies[BATCH][MAX_RECORD_BYTES + 64];
  struct stack_sample batch[BATCH];
  uint64_t total_ns = 0;
  for (size_t first = 0, count = replay->recorded.samples.count; first < count; first += BATCH) {
    size_t size = MIN(BATCH, count - first);
    for (size_t i = 0; i < size; i++) {
      batch[i] = replay->recorded.samples.items[first + i];
      batch[i].stack.bytes = memcpy(copies[i], batch[i].stack.bytes, batch[i].stack.size);
    }
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < size; i++) {
      if (is_ours) walk(replay, &batch[i]);
      if (!is_ours) oracle_walk(&replay->oracle, &batch[i], replay->addresses);
    }
    total_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
  }
  return (double)total_ns / (double)replay->recorded.samples.count;
}

// The fastest of several passes is the one that the machine has disturbed least.
#define FASTEST(time_ns)                   \
  ({                                       \
    double least = INFINITY;               \
    for (int pass = 0; pass < 3; pass++) { \
      double each = (time_ns);             \
      least = MIN(least, each);            \
    }                                      \
    least;                                 \
  })

static void time_stages(struct replay *replay) {
  const struct recorded *recorded = &replay->recorded;
  struct stack_list stacks = {0};
  double bytes = 0;
  VECTOR_EACH (sample, &recorded->samples) {
    struct unwound result = walk(replay, sample);
    bool has_room = VECTOR_PUSH(&stacks.words, result.depth);
    while (result.depth--)
      has_room &= VECTOR_PUSH(
          &stacks.words, frame_table_at(&replay->frames, result.frames[result.depth].location));
    require(has_room, "hold the stacks");
    stacks.count++;
    bytes += (double)sample->stack.size;
  }
  printf("frames %.1f\nstack_bytes %.0f\n", (double)stacks.words.count / (double)stacks.count - 1,
         bytes / (double)stacks.count);
  printf("ring_parsing_ns %.0f\n", FASTEST(stages_read_rings(recorded, 2, true)));
  printf("unwinding_ns %.0f\nlibunwind_ns %.0f\n", FASTEST(time_walks(replay, true)),
         FASTEST(time_walks(replay, false)));
  double interning_ns = FASTEST(stages_intern(&stacks));
  printf("interning_ns %.0f\nencoding_ns %.0f\n", interning_ns,
         FASTEST(stages_intern_and_encode(&stacks, &replay->frames)) - interning_ns);
  printf("encoding_with_protobuf_c_ns %.0f\n",
         FASTEST(stages_encode_with_library(&stacks)) - interning_ns);
  for (size_t rings = 4; rings <= 256; rings *= 4)
    printf("merging_%zu_rings_ns %.0f\n", rings,
           FASTEST(stages_read_rings(recorded, rings, false)));

  printf("loop_saturates_at_kHz %.0f\nunwinder_saturates_at_kHz %.0f\n",
         1e6 / FASTEST(saturation_measure(recorded).loop_ns),
         1e6 / FASTEST(saturation_measure(recorded).unwinder_ns));
  VECTOR_FREE(&stacks.words);
}

int main(int argc, char **argv) {
  static struct replay replay;
  helper_main_if_asked(argc, argv);
  if (argc < 4) {
    fputs("Usage: replay compare|time SECONDS COMMAND...\n", stderr);
    return 2;
  }
  recorded_init(&replay.recorded, argv + 3, strtoul(argv[2], NULL, 10));
  oracle_init(&replay.oracle, replay.recorded.pid);
  require(unwinder_init(&replay.unwinder) && runtime_readers_add_all(&replay.unwinder),
          "make an unwinder");
  unwinder_begin_batch(&replay.unwinder, &replay.definitions, "");
  uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
  walk(&replay, replay.recorded.samples.items);
  printf("first_sample_ms %.1f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / 1e6);
  printf("cold_unwinding_ns %.0f\n", time_walks(&replay, true));
  frame_table_apply_definitions(&replay.frames, &replay.definitions);
  if (strcmp(argv[1], "compare") != 0) {
    time_stages(&replay);
  } else {
    compare(&replay);
  }
  unwinder_deinit(&replay.unwinder);
  frame_table_deinit(&replay.frames);
  buffer_deinit(&replay.definitions);
  oracle_deinit(&replay.oracle);
  recorded_deinit(&replay.recorded);
  return EXIT_SUCCESS;
}
