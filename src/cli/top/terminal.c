#include "src/cli/top/terminal.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>

#include "src/base/file.h"

enum { ESCAPE_DELAY_MS = 50, MAX_MESSAGE_BYTES = 1024 * 1024 };

// From term.h, whose macros take hundreds of common words.
int setupterm(const char *name, int fd, int *outcome);

static const char *capability(const char *name) { return tigetstr(name) ?: ""; }

bool terminal_is_usable(void) {
  return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
         setupterm(NULL, STDOUT_FILENO, &(int){0}) == OK && *capability("cup");
}

// The restorer has a process group of its own, so that a signal to ours spares it.
static void start_restorer(struct terminal *terminal) {
  char reset[256];
  struct termios modes;
  int ends[2];
  snprintf(reset, sizeof reset, "%s%s%s%s", capability("sgr0"), capability("rmkx"),
           capability("cnorm"), capability("rmcup"));
  if (tcgetattr(STDIN_FILENO, &modes) || pipe2(ends, O_CLOEXEC)) return;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t restorer = _Fork();
  if (!restorer) {
    setpgid(0, 0);
    dup2(ends[0], STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    (void)!read(STDERR_FILENO, &(char){0}, 1);
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    file_write_all(STDOUT_FILENO, reset, strlen(reset));
    _exit(0);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  close(ends[0]);
  terminal->restorer = MAX(restorer, 0);
  terminal->exit_pipe = ends[1];
}

bool terminal_take(struct terminal *terminal) {
  *terminal = (struct terminal){.exit_pipe = -1, .messages = -1, .old_stderr = -1};
  start_restorer(terminal);
  setlocale(LC_CTYPE, "C.UTF-8");
  terminal->screen = newterm(NULL, stdout, stdin);
  if (!terminal->screen) return false;
  if (isatty(STDERR_FILENO) && (terminal->messages = memfd_create("messages", MFD_CLOEXEC)) >= 0) {
    terminal->old_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(terminal->messages, STDERR_FILENO);
  }
  cbreak();
  noecho();
  nodelay(stdscr, true);
  keypad(stdscr, true);
  set_escdelay(ESCAPE_DELAY_MS);
  curs_set(0);
  return true;
}

void terminal_give_back(struct terminal *terminal) {
  AUTO_BUFFER struct buffer messages = {0};
  if (terminal->screen) endwin();
  if (terminal->restorer && !kill(terminal->restorer, SIGKILL))
    TEMP_FAILURE_RETRY(waitpid(terminal->restorer, NULL, 0));
  if (!terminal->screen) return;
  delscreen(terminal->screen);
  if (terminal->old_stderr >= 0 && dup2(terminal->old_stderr, STDERR_FILENO) >= 0 &&
      !lseek(terminal->messages, 0, SEEK_SET) &&
      file_read_fd(&messages, MAX_MESSAGE_BYTES, terminal->messages))
    file_write_all(STDERR_FILENO, messages.data, messages.size);
  close_at(&terminal->exit_pipe);
  close_at(&terminal->messages);
  close_at(&terminal->old_stderr);
  *terminal = (struct terminal){0};
}
