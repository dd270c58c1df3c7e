// Programs that take their time to end, or that leave something running.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

static void say(const char *line) { sink += write(STDOUT_FILENO, line, strlen(line)); }

static void on_signal(int number) {
  say(number == SIGINT ? "SIGINT\n" : number == SIGTERM ? "SIGTERM\n" : "SIGHUP\n");
}

// Prints each signal. After the first it saves until a line comes in, allocating as it does, and
// then exits with the operand's status.
FRAME static void saves(void) {
  sigset_t ending, before;
  sigemptyset(&ending);
  for (const int *number = (int[]){SIGINT, SIGTERM, SIGHUP, 0}; *number; number++) {
    sigaddset(&ending, *number);
    signal(*number, on_signal);
  }
  sigprocmask(SIG_BLOCK, &ending, &before);
  say("ready\n");
  sigsuspend(&before);
  sigprocmask(SIG_SETMASK, &before, NULL);
  for (int i = 0; i < 2000; i++) {
    void *volatile block = malloc(4096);
    free(block);
  }
  getchar();
  say("saved\n");
  exit(*operands ? (int)strtol(*operands, NULL, 10) : 0);
}

static void become_daemon(void) {
  if (fork()) _exit(3);
  if (setsid() < 0 || fork()) _exit(0);
}

FRAME static void serve(void) {
  static void *volatile kept;
  kept = malloc(12345);
  chain();
  sink += kept != NULL;
}

// It serves once a line has come in. The command's own status is 3.
FRAME static void daemon_serves(void) {
  become_daemon();
  close(STDERR_FILENO);
  getchar();
  closefrom(0);
  serve();
  STAY();
}

FRAME static void daemon_saves(void) {
  become_daemon();
  saves();
}

// Prints the parent that an orphan gets.
FRAME static void orphan(void) {
  int done[2];
  if (pipe(done)) return;
  if (!fork()) {
    pid_t parent = getpid();
    if (fork()) _exit(0);
    while (getppid() == parent) usleep(1000);
    printf("%d\n", getppid());
    exit(0);
  }
  close(done[1]);
  sink += read(done[0], &(char){0}, 1);
  wait(NULL);
}

MAIN(MODE(saves), MODE(daemon_serves), MODE(daemon_saves), MODE(orphan))
