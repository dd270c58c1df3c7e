// A JIT compiler in miniature that writes a jitdump, for x86-64. Each caller `via_NAME` runs code
// that is rightly NAME.
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frames.h"

enum { LOAD, MOVE, LINES, SLOT_BYTES = 64, CODE_BYTES = 8 };
// It is no multiple of the sampling period, or samples would keep falling where a name changes.
enum { TURN_US = 3380 };
static const char calls_its_argument[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
static char *code;
static FILE *dump;

#define PUT(type, ...) fwrite((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), 1, dump)

static uint64_t address_of(size_t slot) { return (uintptr_t)code + slot * SLOT_BYTES; }

static void begin_record(uint32_t kind, size_t bytes) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  PUT(uint32_t, kind, 16 + bytes);
  PUT(uint64_t, now.tv_sec * 1000000000 + now.tv_nsec);
}

// The name has one letter. Only the call is on the line.
static void load(size_t slot, const char *name, uint32_t line) {
  static const char file[] = "made.src";
  begin_record(LINES, 16 + 2 * (16 + sizeof file));
  PUT(uint64_t, address_of(slot), 2);
  for (uint64_t offset = 0; offset <= 4; offset += 4) {
    PUT(uint64_t, address_of(slot) + offset, offset ? line : 1);
    fwrite(file, sizeof file, 1, dump);
  }
  begin_record(LOAD, 40 + 2 + CODE_BYTES);
  PUT(uint32_t, getpid(), getpid());
  PUT(uint64_t, address_of(slot), address_of(slot), CODE_BYTES, 1);
  fwrite(name, 2, 1, dump);
  fwrite(calls_its_argument, CODE_BYTES, 1, dump);
  if (!operands[0]) fflush(dump);
}

#define VIA(function, slot) \
  CALLER(function, ((void (*)(void (*)(void)))(code + (size_t)(slot)*SLOT_BYTES))(spin))
VIA(via_a, 0)
VIA(via_b, 0)
VIA(via_c, 2)

// With an operand, it writes the file only when its buffer is full, which is in every third turn.
FRAME static void in_turns(void) {
  char path[64];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  dump = fopen(path, "w+");
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!dump || mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
    exit(1);
  static char buffer[1024];
  setvbuf(dump, buffer, _IOFBF, sizeof buffer);
  PUT(uint32_t, 0x4a695444, 1, 40, EM_X86_64, 0, getpid(), 0, 0, 0, 0);
  for (size_t slot = 0; slot < 3; slot++)
    memcpy(code + slot * SLOT_BYTES, calls_its_argument, CODE_BYTES);
  load(1, "c", 30);
  begin_record(MOVE, 48);
  PUT(uint32_t, getpid(), getpid());
  PUT(uint64_t, address_of(2), address_of(1), address_of(2), CODE_BYTES, 1);
  long turns = budget_us / TURN_US / 3;
  budget_us = TURN_US;
  for (long turn = 0; turn < turns; turn++) {
    load(0, "a", 10);
    via_a();
    load(0, "b", 20);
    via_b();
    via_c();
  }
}

MAIN(MODE(in_turns))
