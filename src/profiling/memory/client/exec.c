// The functions that start a program. Each takes this library out of LD_PRELOAD if it would harm
// that program, and otherwise passes the call on as it is. They may run in the child of a vfork, so
// they allocate nothing.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/mman.h>

#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/connection.h"
#include "src/profiling/memory/client/sandbox.h"
#include "src/profiling/memory/program_check.h"

#define PRELOAD "LD_PRELOAD="

static struct {
  __typeof__(execve) *execve, *execvpe;
  __typeof__(execv) *execv, *execvp;
  __typeof__(fexecve) *fexecve;
  __typeof__(execveat) *execveat;
  __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
} next;

__attribute__((constructor)) static void find_next(void) {
  bool has_all = NEXT(execve) && NEXT(execvpe) && NEXT(execv) && NEXT(execvp) && NEXT(fexecve) &&
                 NEXT(posix_spawn) && NEXT(posix_spawnp) && NEXT(execveat);
  if (!has_all) dlerror();  // The program must not find our error.
}

// Where an environment names this library.
struct preload_entry {
  char *const *environment;
  size_t count;             // Of its variables.
  const char *variable;     // Null if it does not.
  const char *start, *end;  // Of the library's path in that.
};

// The loader takes the last of several such variables, and splits it at colons and spaces.
static struct preload_entry find_entry(char *const *environment) {
  struct preload_entry found = {.environment = environment};
  const char *variable = NULL;
  for (; environment && environment[found.count]; found.count++) {
    if (!strncmp(environment[found.count], PRELOAD, strlen(PRELOAD)))
      variable = environment[found.count];
  }
  found.start = variable ? strstr(variable, HEAP_LIBRARY_NAME) : NULL;
  if (!found.start) return found;
  found.variable = variable;
  found.end = found.start + strcspn(found.start, ": ");
  while (found.start > variable + strlen(PRELOAD) && !strchr(": ", found.start[-1])) found.start--;
  return found;
}

// After a change of user or of root, the loader would print an error. This call leaves out the
// capabilities that the exec is going to drop.
static bool is_library_unreadable(const struct preload_entry *entry) {
  size_t length = MIN(entry->end - entry->start, PATH_MAX);
  char path[length + 1];
  *(char *)mempcpy(path, entry->start, length) = '\0';
  char *platform = strstr(path, HEAP_PLATFORM_FOLDER);
  if (platform) memset(platform, '/', strlen(HEAP_PLATFORM_FOLDER));
  return strchr(path, '/') && syscall(SYS_faccessat, AT_FDCWD, path, R_OK);
}

// With an empty name, the program is `folder` itself.
static bool would_harm(const struct preload_entry *entry, int folder, const char *name,
                       bool searches_path) {
  if (!entry->variable || !name) return false;
  if (sandbox_forbids(FOR_STARTING)) return true;
  int program_errno = errno;
  int program = *name ? program_check_open(folder, name, searches_path) : folder;
  enum heap_obstacle reason =
      program >= 0 ? program_check_find_obstacle(program) : HEAP_NO_OBSTACLE;
  if (program >= 0 && *name) syscall(SYS_close, program);
  // The new program keeps the filter, and would not know of it.
  if (!reason && sandbox_forbids(FOR_ANYTHING)) reason = HEAP_SANDBOX_FOR_PROGRAM;
  if (!reason && is_library_unreadable(entry)) reason = HEAP_LIBRARY_UNREADABLE;
  if (reason && program >= 0) connection_report_obstacle(reason, name);
  errno = program_errno;
  return reason;
}

// For a copy of an environment.
struct room {
  size_t bytes;
  char **mapped;  // Null if it is to be on the stack.
};

// The stack may be a small thread's, or a signal's. But a mapping outlasts the child of a vfork, so
// only a large environment gets one.
static struct room make_room(const struct preload_entry *entry) {
  enum { MAX_STACK_BYTES = 4096 };
  struct room room = {.bytes = (entry->count + 1) * sizeof(char *) + strlen(entry->variable) + 1};
  if (room.bytes <= MAX_STACK_BYTES || sandbox_forbids(FOR_SAMPLING)) return room;
  void *mapped = mmap(NULL, room.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  room.mapped = mapped == MAP_FAILED ? NULL : mapped;
  return room;
}

static void free_room(const struct room *room) {
  if (room->mapped) munmap(room->mapped, room->bytes);
}

static char **leave_out(const struct preload_entry *entry, char **copy) {
  char *text = (char *)(copy + entry->count + 1);
  const char *start = entry->start, *end = entry->end;
  bool is_first = start == entry->variable + strlen(PRELOAD);
  if (*end)
    end++;
  else if (!is_first)
    start--;
  memcpy(mempcpy(text, entry->variable, start - entry->variable), end, strlen(end) + 1);
  char **slot = copy;
  for (size_t i = 0; i < entry->count; i++) {
    if (entry->environment[i] != entry->variable) {
      *slot++ = entry->environment[i];
    } else if (text[strlen(PRELOAD)]) {
      *slot++ = text;
    }
  }
  *slot = NULL;
  return copy;
}

// Returns from the caller with `call`, which takes its environment from `safe`, if the library must
// stay out of the program.
#define RETURN_IF_HARMFUL(environment, folder, name, searches_path, call)     \
  do {                                                                        \
    struct preload_entry entry = find_entry(environment);                     \
    if (!would_harm(&entry, folder, name, searches_path)) break;              \
    __attribute__((cleanup(free_room))) struct room room = make_room(&entry); \
    char *on_stack[room.mapped ? 1 : room.bytes / sizeof(char *) + 1];        \
    char **safe = leave_out(&entry, room.mapped ?: on_stack);                 \
    return call;                                                              \
  } while (0)

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
  RETURN_IF_HARMFUL(environment, AT_FDCWD, path, false, NEXT(execve)(path, arguments, safe));
  return NEXT(execve)(path, arguments, environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[]) {
  RETURN_IF_HARMFUL(environment, AT_FDCWD, name, true, NEXT(execvpe)(name, arguments, safe));
  return NEXT(execvpe)(name, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[]) {
  RETURN_IF_HARMFUL(environ, AT_FDCWD, path, false, NEXT(execve)(path, arguments, safe));
  return NEXT(execv)(path, arguments);
}

EXPORTED int execvp(const char *name, char *const arguments[]) {
  RETURN_IF_HARMFUL(environ, AT_FDCWD, name, true, NEXT(execvpe)(name, arguments, safe));
  return NEXT(execvp)(name, arguments);
}

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[]) {
  RETURN_IF_HARMFUL(environment, file, "", false, NEXT(fexecve)(file, arguments, safe));
  return NEXT(fexecve)(file, arguments, environment);
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags) {
  RETURN_IF_HARMFUL(environment, folder, path, false,
                    NEXT(execveat)(folder, path, arguments, safe, flags));
  return NEXT(execveat)(folder, path, arguments, environment, flags);
}

#define SPAWNER(function, searches_path)                                                         \
  EXPORTED int function(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions, \
                        const posix_spawnattr_t *attributes, char *const arguments[],            \
                        char *const environment[]) {                                             \
    RETURN_IF_HARMFUL(environment, AT_FDCWD, name, searches_path,                                \
                      NEXT(function)(pid, name, actions, attributes, arguments, safe));          \
    return NEXT(function)(pid, name, actions, attributes, arguments, environment);               \
  }

SPAWNER(posix_spawn, false)
SPAWNER(posix_spawnp, true)

// Inside libc these three reach the kernel without passing any function above.
enum listed_exec { EXECL, EXECLP, EXECLE };

static int exec_listed(enum listed_exec kind, const char *name, const char *first, va_list rest) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char *argument = first; argument; argument = va_arg(counted, const char *)) count++;
  va_end(counted);
  char *arguments[count + 1];
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
  if (kind == EXECLE) return execve(name, arguments, va_arg(rest, char **));
  return kind == EXECLP ? execvp(name, arguments) : execv(name, arguments);
}

#define LISTED_EXEC(function, kind)                                 \
  EXPORTED int function(const char *name, const char *first, ...) { \
    va_list rest;                                                   \
    va_start(rest, first);                                          \
    int result = exec_listed(kind, name, first, rest);              \
    va_end(rest);                                                   \
    return result;                                                  \
  }

LISTED_EXEC(execl, EXECL)
LISTED_EXEC(execlp, EXECLP)
LISTED_EXEC(execle, EXECLE)
