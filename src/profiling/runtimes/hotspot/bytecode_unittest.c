#include "src/profiling/runtimes/hotspot/bytecode.h"

#include "src/base/cursor.h"
#include "test/unit/unit.h"

struct method {
  struct remote_memory memory;
  struct cursor code;
};

static bool fetch(struct remote_memory *memory, uint64_t address UNUSED, uint8_t *page) {
  struct cursor code = ((struct method *)memory)->code;
  memset(page, 0, REMOTE_PAGE_BYTES);
  return memcpy(page, code.at, code.left);
}

static bool may_call(const char *code, size_t size) {
  struct method method = {{.fetch = fetch}, cursor_over(code, size)};
  bool answer = bytecode_may_call(&method.memory, REMOTE_PAGE_BYTES, size);
  remote_memory_forget(&method.memory);
  return answer;
}

#define MAY_CALL(literal) may_call(literal, sizeof(literal) - 1)
#define INVOKE_STATIC "\xb8\x00\x01"
#define OFFSET "\xff\xff\xff\xb8"

TEST(an_operand_is_not_taken_for_a_call) {
#define CHECK(instructions)                    \
  assert_false(MAY_CALL(instructions "\xb1")); \
  assert_true(MAY_CALL(instructions INVOKE_STATIC "\xb1"))
  CHECK("\xa7\xff\xb8");                                          // goto
  CHECK("\xc4\x84\x00\x01\xb8\xb8");                              // wide iinc
  CHECK("\x1a\xaa\0\0" OFFSET "\0\0\0\1\0\0\0\2" OFFSET OFFSET);  // tableswitch, from 1 to 2
  CHECK("\xab\0\0\0" OFFSET "\0\0\0\1" OFFSET OFFSET);            // lookupswitch, with one pair
  CHECK("\xdd\xd0\xb8\x00");                                      // A field's getter, as rewritten.
}

TEST(a_breakpoint_or_a_cut_instruction_may_hide_a_call) {
  assert_true(MAY_CALL("\xca\x00\x01\xb1"));
  assert_true(MAY_CALL("\x11\x00"));
}
