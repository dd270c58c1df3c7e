#include "src/profiling/jit/jit_history.h"

#include <stdio.h>

#include "src/base/buffer.h"
#include "src/base/clock.h"
#include "test/unit/unit.h"

#define AT(ms) (1000 * NS_PER_S + (ms)*NS_PER_MS + 1)

// Appends text that was last written at one time, and is first seen at another.
static size_t append(struct jit_history *history, const char *text, int written_ms, int seen_ms) {
  struct jit_map_look look = {1, history->read_bytes + strlen(text), AT(written_ms), AT(seen_ms),
                              AT(seen_ms)};
  return jit_history_add(history, cursor_over(text, strlen(text)), &look, 1);
}

static const char *name_at(const struct jit_history *history, uint64_t address, uint64_t time_ns) {
  struct jit_finding found =
      jit_history_find(history, address, (struct time_bounds){time_ns, time_ns});
  return found.function ? found.function->name : found.is_ambiguous ? "contested" : "none";
}

TEST(a_later_line_wins_and_an_unfinished_one_waits) {
  const char text[] = "100 40 old\nnonsense\n0x200 10 two words\r\n120 40 new\n300 10 half";
  struct jit_history history = {0};
  assert_int_equal(append(&history, text, 1, 2), 1);
  assert_string_equal(text + history.read_bytes, "300 10 half");
  assert_string_equal(name_at(&history, 0x100, AT(3)), "none");
  assert_string_equal(name_at(&history, 0x210, AT(3)), "none");
  assert_string_equal(name_at(&history, 0x300, AT(3)), "none");
  assert_string_equal(name_at(&history, 0x15f, AT(3)), "new");
  assert_string_equal(name_at(&history, 0x200, AT(3)), "two words");
  jit_history_deinit(&history);
}

TEST(a_full_map_takes_no_name_and_keeps_no_old_one) {
  struct jit_history history = {0};
  append(&history, "100 40 old\n", 1, 2);
  history.present.bytes += 1024 * MIB;
  assert_int_equal(append(&history, "100 40 new\n", 3, 4), 1);
  assert_string_equal(name_at(&history, 0x100, AT(5)), "none");
  jit_history_deinit(&history);
}

TEST(the_files_time_bounds_its_last_line_unless_it_cannot_be_true) {
  struct jit_history history = {0};
  append(&history, "100 40 a\n", 10, 100);
  append(&history, "100 40 b\n", 150, 200);
  append(&history, "100 40 c\n", 900, 300);
  append(&history, "100 40 d\n", 5, 400);
  const struct {
    int ms;
    const char *name;
  } expected[] = {{9, "none"}, {11, "a"},          {149, "a"},         {151, "contested"},
                  {171, "b"},  {201, "contested"}, {399, "contested"}, {401, "d"}};
  for (size_t i = 0; i < COUNT_OF(expected); i++)
    assert_string_equal(name_at(&history, 0x100, AT(expected[i].ms)), expected[i].name);
  jit_history_deinit(&history);
}

TEST(what_was_dropped_or_rewritten_leaves_older_samples_unnamed) {
  struct jit_history history = {0};
  append(&history, "100 40 a\n900 10 lasting\n", 1, 1);
  append(&history, "100 40 b\n", 100, 100);
  for (int i = 0; i < 20000; i++) append(&history, "500 10 churn\n", 200 + i, 200 + i);
  assert_string_equal(name_at(&history, 0x100, AT(50)), "contested");
  assert_string_equal(name_at(&history, 0x900, AT(50)), "lasting");
  jit_history_restart(&history, &(struct jit_map_look){1, 9, AT(30000), AT(30001), AT(30001)});
  append(&history, "100 40 c\n", 30000, 30001);
  assert_string_equal(name_at(&history, 0x100, AT(29000)), "contested");
  assert_string_equal(name_at(&history, 0x100, AT(30002)), "c");
  assert_string_equal(name_at(&history, 0x900, AT(30002)), "none");
  jit_history_deinit(&history);
}

// Each millisecond a runtime may put a function somewhere, and we may look. Its files' clock ticks
// every 4 ms.
TEST(no_pattern_of_writes_and_looks_gives_a_wrong_name) {
  enum { STEPS = 3000, SLOTS = 8 };
  static int truth[STEPS][SLOTS];
  static struct jit_map_look looks[STEPS];
  AUTO_BUFFER struct buffer text = {0};
  unsigned seed = 1;
  size_t count = 0, named = 0, running = 0;
  int written_ms = 0;
  for (int ms = 1; ms < STEPS; ms++) {
    memcpy(truth[ms], truth[ms - 1], sizeof *truth);
    if (rand_r(&seed) % 3 == 0) {
      int first = rand_r(&seed) % (SLOTS - 1), size = 1 + rand_r(&seed) % 2;
      for (int slot = 0; slot < SLOTS; slot++) {
        int old = truth[ms - 1][slot];
        if (old == truth[ms - 1][first] || old == truth[ms - 1][first + size - 1])
          truth[ms][slot] = 0;
      }
      truth[ms][first] = truth[ms][first + size - 1] = written_ms = ms;
      char line[32];
      buffer_append(&text, line, snprintf(line, sizeof line, "%x %x %d\n", first + 1, size, ms));
    }
    if (rand_r(&seed) % 4 == 0 || ms == STEPS - 1)
      looks[count++] =
          (struct jit_map_look){1, text.size, AT(written_ms / 4 * 4), AT(ms) + 2, AT(ms) + 1};
  }
  struct jit_history history = {0};
  for (size_t done = 0, part; done < count; done += part) {
    part = MIN(count - done, 25);
    jit_history_add(&history, cursor_at(text.data, looks[done + part - 1].size, history.read_bytes),
                    looks + done, part);
  }
  for (int i = 0; i < STEPS * SLOTS; i++) {
    int ms = i / SLOTS, slot = i % SLOTS;
    if (!truth[ms][slot]) continue;
    const char *name = name_at(&history, slot + 1, AT(ms) + NS_PER_MS / 2);
    running++;
    if (!strcmp(name, "contested")) continue;
    assert_int_equal(strtol(name, NULL, 10), truth[ms][slot]);
    named++;
  }
  assert_in_range(named, running / 2, running);
  jit_history_deinit(&history);
}
