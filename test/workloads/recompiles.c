// A JIT compiler in miniature, for x86-64. Each caller `via_NAME` runs code that is rightly NAME.
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

enum { SLOT_BYTES = 64, TURN_US = 15000 };
static char *code;
static int map = -1;
static char map_path[64];

static void open_map(void) {
  snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
  map = open(map_path, O_WRONLY | O_CREAT | O_APPEND, 0600);
}

static void generate(void) {
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static const char calls_its_argument[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
  for (size_t slot = 0; slot < 4; slot++)
    memcpy(code + slot * SLOT_BYTES, calls_its_argument, sizeof calls_its_argument);
}

static void name(size_t slot, const char *text) {
  if (map < 0) open_map();
  dprintf(map, "%p 8 %s\n", (void *)(code + slot * SLOT_BYTES), text);
}

#define VIA(function, slot) \
  CALLER(function, ((void (*)(void (*)(void)))(code + (size_t)(slot)*SLOT_BYTES))(spin))
VIA(via_a, 0)
VIA(via_b, 0)
VIA(via_c, 1)
VIA(via_nothing, 2)

FRAME static void in_turns(void) {
  long turns = budget_us / TURN_US;
  budget_us = TURN_US;
  generate();
  for (long turn = 0; turn < turns; turn++) {
    name(0, turn % 2 ? "b" : "a");
    (turn % 2 ? via_b : via_a)();
  }
}

// The operand says what becomes of the map between the two functions.
FRAME static void once(void) {
  generate();
  name(0, "a");
  via_a();
  if (!strcmp(operands[0], "emptied") && ftruncate(map, 0)) exit(1);
  if (!strcmp(operands[0], "deleted") || !strcmp(operands[0], "replaced")) unlink(map_path);
  if (!strcmp(operands[0], "replaced")) open_map();
  name(0, "b");
  via_b();
}

FRAME static void named_at_exit(void) {
  generate();
  via_a();
  via_b();
  via_c();
  usleep(300000);
  name(0, "a");
  name(0, "b");
  name(1, "c");
}

FRAME static void unnamed_first(void) {
  generate();
  for (int i = 0; i < 4; i++) {
    name(0, "a");
    usleep(100000);
  }
  via_a();
  via_nothing();
  usleep(200000);
  name(2, "too late");
}

// The parent ends once it has given new names to what its grandchild runs. With an operand, all
// three stay for so many seconds.
FRAME static void forks(void) {
  generate();
  name(0, "a");
  usleep(150000);
  if (fork()) {
    usleep(150000);
    name(0, "too late");
    name(2, "too late");
  } else {
    map = -1;
    name(1, "c");
    if (!fork()) {
      usleep(300000);
      puts("ready");
      fflush(stdout);
      do {
        via_a();
        via_c();
        via_nothing();
      } while (operands[0]);
    }
  }
  if (operands[0]) sleep(strtol(operands[0], NULL, 10));
}

// Adopts a process whose true parent had put other code in the place of ours. The operand says what
// becomes of that parent, which for "reaped_below" is our grandchild.
FRAME static void adopts(void) {
  generate();
  name(0, "a");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!strcmp(operands[0], "ignored")) signal(SIGCHLD, SIG_IGN);
  usleep(150000);
  pid_t adopter = getpid();
  bool is_below = !strcmp(operands[0], "reaped_below");
  if ((is_below && fork()) || fork()) {
    if (strcmp(operands[0], "zombie") != 0) wait(NULL);
    pause();
  }
  map = -1;
  name(0, "b");
  if (fork()) exit(0);
  while (getppid() != adopter) usleep(1000);
  printf("%d\n", getpid());
  fflush(stdout);
  for (;;) via_b();
}

MAIN(MODE(adopts), MODE(in_turns), MODE(once), MODE(named_at_exit), MODE(unnamed_first),
     MODE(forks))
