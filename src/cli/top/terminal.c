#include "src/cli/top/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistr.h>
#include <uniwidth.h>

#include "src/base/file.h"
#include "src/base/text.h"

enum { MAX_MESSAGE_BYTES = 1024 * 1024, USUAL_ROWS = 24, USUAL_COLUMNS = 80 };

// To the other screen, with no cursor and no wrapping of lines, and back.
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"
#define CLEAR "\033[H\033[J"

// A signal handler has no other way to these.
static struct termios usual_modes;
static struct sigaction usual_suspension;
static volatile sig_atomic_t was_suspended;

bool terminal_is_usable(void) {
  const char *kind = getenv("TERM") ?: "";
  return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
         *kind && strcmp(kind, "dumb") != 0;
}

// If we are killed, our shell may read before the restorer has run. It would take a read that does
// not wait for the end of its input, and exit.
static void enter(void) {
  struct termios modes = usual_modes;
  modes.c_lflag &= ~(ICANON | ECHO);
  modes.c_iflag |= ICRNL;
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  file_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

static void leave(void) {
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
  file_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
}

static void suspend(int number) {
  int old_errno = errno;
  struct sigaction own;
  leave();
  sigaction(number, &usual_suspension, &own);
  (void)raise(number);
  sigaction(number, &own, NULL);
  enter();
  was_suspended = true;
  errno = old_errno;
}

// The restorer has a process group of its own, so that a signal to ours spares it.
static void start_restorer(struct terminal *terminal) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t restorer = _Fork();
  if (!restorer) {
    setpgid(0, 0);
    dup2(ends[0], STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    (void)!read(STDERR_FILENO, &(char){0}, 1);
    leave();
    _exit(0);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  close(ends[0]);
  terminal->restorer = MAX(restorer, 0);
  terminal->exit_pipe = ends[1];
}

bool terminal_take(struct terminal *terminal) {
  if (tcgetattr(STDIN_FILENO, &usual_modes)) return false;
  *terminal = (struct terminal){true, .exit_pipe = -1, .messages = -1, .old_stderr = -1};
  start_restorer(terminal);
  if (isatty(STDERR_FILENO) && (terminal->messages = memfd_create("messages", MFD_CLOEXEC)) >= 0) {
    terminal->old_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(terminal->messages, STDERR_FILENO);
  }
  sigaction(SIGTSTP,
            &(struct sigaction){.sa_handler = suspend, .sa_flags = SA_NODEFER | SA_RESTART},
            &usual_suspension);
  enter();
  terminal_has_changed(terminal);
  return true;
}

void terminal_give_back(struct terminal *terminal) {
  if (!terminal->is_taken) return;
  sigaction(SIGTSTP, &usual_suspension, NULL);
  leave();
  if (terminal->restorer && !kill(terminal->restorer, SIGKILL))
    TEMP_FAILURE_RETRY(waitpid(terminal->restorer, NULL, 0));
  AUTO_BUFFER struct buffer messages = {0};
  if (terminal->old_stderr >= 0 && dup2(terminal->old_stderr, STDERR_FILENO) >= 0 &&
      !lseek(terminal->messages, 0, SEEK_SET) &&
      file_read_fd(&messages, MAX_MESSAGE_BYTES, terminal->messages))
    file_write_all(STDERR_FILENO, messages.data, messages.size);
  close_at(&terminal->exit_pipe);
  close_at(&terminal->messages);
  close_at(&terminal->old_stderr);
  buffer_deinit(&terminal->frame);
  *terminal = (struct terminal){0};
}

// A terminal that was never given a size has none, as is common in a container.
bool terminal_has_changed(struct terminal *terminal) {
  struct winsize size = {0};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  int rows = size.ws_row ?: USUAL_ROWS, columns = size.ws_col ?: USUAL_COLUMNS;
  bool has_changed = was_suspended || rows != terminal->rows || columns != terminal->columns;
  was_suspended = false;
  terminal->rows = rows;
  terminal->columns = columns;
  return has_changed;
}

void terminal_draw_line(struct terminal *terminal, int row, enum terminal_look look,
                        const char *text) {
  const uint8_t *end = (const uint8_t *)text;
  int room = terminal->columns;
  ucs4_t character;
  for (const uint8_t *next; (next = u8_next(&character, end)); end = next) {
    int width = MAX(uc_width(character, "UTF-8"), 0);
    if (width > room) break;
    room -= width;
  }
  AUTO_BUFFER struct buffer line = {0};
  buffer_format(&line, "%s\033[%dH\033[%dm%.*s%*s\033[m", terminal->frame.size ? "" : CLEAR,
                row + 1, look, (int)((const char *)end - text), text,
                look == LOOK_REVERSE ? room : 0, "");
  if (row < terminal->rows && !line.failed)
    buffer_append(&terminal->frame, line.data, strlen((const char *)line.data));
}

void terminal_show(struct terminal *terminal) {
  file_write_all(STDOUT_FILENO, terminal->frame.data, terminal->frame.size);
  buffer_clear(&terminal->frame);
}

// A sequence is an escape, a bracket or an O, any numbers, and one more character.
static int take_sequence(const char *input, size_t *length) {
  static const struct {
    const char *ending;
    int key;
  } keys[] = {{"A", KEY_UP},       {"B", KEY_DOWN},       {"C", KEY_RIGHT}, {"D", KEY_LEFT},
              {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN}, {"H", KEY_HOME},  {"1~", KEY_HOME}};
  *length = strnlen(input, 2 + strspn(input + 2, "0123456789;") + 1);
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    if (text_starts_with(input + 2, keys[i].ending)) return keys[i].key;
  return KEY_OTHER;
}

int terminal_read_key(struct terminal *terminal) {
  char *input = terminal->input;
  size_t held = strlen(input);
  bool is_ready = poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
  ssize_t added =
      is_ready ? read(STDIN_FILENO, input + held, sizeof terminal->input - 1 - held) : 0;
  input[held + MAX(added, 0)] = '\0';
  size_t length = *input != '\0';
  bool is_sequence = *input == KEY_ESCAPE && (input[1] == '[' || input[1] == 'O');
  int key = is_sequence ? take_sequence(input, &length) : (uint8_t)*input;
  memmove(input, input + length, strlen(input + length) + 1);
  return key;
}
