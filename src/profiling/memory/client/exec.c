// The functions that start a program. Each takes this library out of LD_PRELOAD if it would harm
// that program, and keeps the count of safe seccomp filters true. They may run in the child of a
// vfork, so they allocate nothing.
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/profiling/memory/client/carried.h"
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/connection.h"
#include "src/profiling/memory/client/sandbox.h"
#include "src/profiling/memory/program_check.h"

#define PRELOAD "LD_PRELOAD="
#define FILTERS HEAP_FILTERS_VARIABLE "="

static struct {
  __typeof__(execve) *execve, *execvpe;
  __typeof__(execv) *execv, *execvp;
  __typeof__(fexecve) *fexecve;
  __typeof__(execveat) *execveat;
  __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
  __typeof__(system) *system;
  __typeof__(popen) *popen;
} next;

__attribute__((constructor)) static void find_next(void) {
  (void)(NEXT(execve) && NEXT(execvpe) && NEXT(execv) && NEXT(execvp) && NEXT(fexecve) &&
         NEXT(posix_spawn) && NEXT(posix_spawnp) && NEXT(system) && NEXT(popen) && NEXT(execveat));
}

// The changes to an environment.
struct edit {
  char *const *environment;
  size_t count;             // Of its variables.
  const char *preload;      // That variable.
  const char *start, *end;  // The library's path in it, or the place that is kept for that.
  const char *path;         // What is to stand there instead, or null.
  const char *old_filters;  // That variable, or null.
  int filters;              // If not zero, the new count of safe filters.
  size_t bytes;             // Of room for the changed copy. Zero if nothing needs to change.
  char **mapped;            // That room, unless it is to be on the stack.
};

// The loader takes the last of several such variables.
static const char *find_variable(struct edit *edit, const char *prefix) {
  const char *variable = NULL;
  for (edit->count = 0; edit->environment && edit->environment[edit->count]; edit->count++) {
    if (!strncmp(edit->environment[edit->count], prefix, strlen(prefix)))
      variable = edit->environment[edit->count];
  }
  return variable;
}

// The loader splits the variable at colons and spaces.
static bool find_library(struct edit *edit) {
  edit->preload = find_variable(edit, PRELOAD);
  if (!edit->preload) return false;
  const char *value = edit->preload + strlen(PRELOAD);
  edit->start = strstr(value, carried_path() ?: HEAP_LIBRARY_NAME);
  if (!edit->start) {
    edit->start = carried_find_place(value);
    edit->end = edit->start ? edit->start + strlen(carried_path()) : NULL;
    return edit->start;
  }
  edit->end = edit->start + strcspn(edit->start, ": ");
  while (edit->start > value && !strchr(": ", edit->start[-1])) edit->start--;
  return true;
}

// Takes the path apart.
static bool may_all_users_read(char *path) {
  struct stat status;
  for (mode_t right = S_IROTH; strchr(path, '/'); right = S_IXOTH) {
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) || !(status.st_mode & right))
      return false;
    *strrchr(path, '/') = '\0';
  }
  return true;
}

// The loader prints an error if it cannot read the library, as after a change of user or of root.
// faccessat leaves out the capabilities that the exec is going to drop. A static program that root
// starts may change its user later, where we cannot test again.
static enum heap_obstacle check_library(const struct edit *edit, bool is_static) {
  if (carried_path()) return carried_find_obstacle(is_static);
  size_t length = MIN(edit->end - edit->start, PATH_MAX);
  char path[length + 1];
  *(char *)mempcpy(path, edit->start, length) = '\0';
  char *platform = strstr(path, HEAP_PLATFORM_FOLDER);
  if (platform) memset(platform, '/', strlen(HEAP_PLATFORM_FOLDER));
  if (strchr(path, '/') && syscall(SYS_faccessat, AT_FDCWD, path, R_OK))
    return HEAP_LIBRARY_UNREADABLE;
  return is_static && !geteuid() && !may_all_users_read(path) ? HEAP_LIBRARY_PRIVATE
                                                              : HEAP_NO_OBSTACLE;
}

// With an empty name, the program is `folder` itself.
static bool would_harm(struct edit *edit, int folder, const char *name, bool searches_path) {
  int known_filters = sandbox_count_known_filters();
  if (sandbox_forbids(FOR_STARTING)) return true;
  edit->filters = seccomp_filter_count();
  if (edit->filters > known_filters) return true;
  bool lacks_proc = edit->filters < 0 && errno != EMFILE, is_static = false;
  int program = *name ? program_check_open(folder, name, searches_path) : folder;
  enum heap_obstacle obstacle = program_check_find_obstacle(program, &is_static);
  if (program >= 0 && *name) syscall(SYS_close, program);
  // The new program keeps the filter, and would not know which calls it forbids.
  if (!obstacle && sandbox_forbids(FOR_ANYTHING)) obstacle = HEAP_SANDBOX_FOR_PROGRAM;
  obstacle = obstacle ?: check_library(edit, is_static) ?: lacks_proc ? HEAP_NO_PROC : HEAP_NO_OBSTACLE;
  if (obstacle && program >= 0) connection_report_obstacle(obstacle, name);
  return obstacle;
}

// The stack may be a small thread's, or a signal's. But a mapping outlasts the child of a vfork, so
// only a copy of more than `stack_bytes` gets one.
static struct edit plan_edit(char *const *environment, int folder, const char *name,
                             bool searches_path, size_t stack_bytes) {
  KEEP_ERRNO;
  struct edit edit = {.environment = environment};
  if (!name || !find_library(&edit)) return edit;
  bool has_path = *edit.start != ':', is_harmful = would_harm(&edit, folder, name, searches_path);
  if (is_harmful == has_path) edit.path = is_harmful ? "" : carried_path();
  edit.old_filters = find_variable(&edit, FILTERS);
  if (is_harmful || edit.filters < 0 ||
      edit.filters == heap_number_in(edit.old_filters ? edit.old_filters + strlen(FILTERS) : NULL))
    edit.filters = 0;
  if (!edit.path && !edit.filters) return edit;
  edit.bytes =
      (edit.count + 2) * sizeof(char *) + strlen(edit.preload) + 1 + sizeof FILTERS "2147483647";
  if (edit.bytes <= stack_bytes || sandbox_forbids(FOR_SAMPLING)) return edit;
  void *mapped = mmap(NULL, edit.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  edit.mapped = mapped == MAP_FAILED ? NULL : mapped;
  return edit;
}

static void free_edit(const struct edit *edit) {
  if (edit->mapped) munmap(edit->mapped, edit->bytes);
}

static char *write_preload(const struct edit *edit, char *text) {
  const char *start = edit->start, *end = edit->end;
  if (!*edit->path) {  // One separator goes too.
    start -= !*end && start != edit->preload + strlen(PRELOAD);
    end += *end != '\0';
  }
  return stpcpy(stpcpy(mempcpy(text, edit->preload, start - edit->preload), edit->path), end) + 1;
}

static char **apply_edit(const struct edit *edit, char **copy) {
  char *text = (char *)(copy + edit->count + 2), **slot = copy;
  for (size_t i = 0; i < edit->count; i++) {
    char *variable = edit->environment[i];
    if (!(edit->path && variable == edit->preload) &&
        !(edit->filters && variable == edit->old_filters))
      *slot++ = variable;
  }
  if (edit->path) {
    *slot = text;
    text = write_preload(edit, text);
    slot += strcmp(*slot, PRELOAD) != 0;
  }
  if (edit->filters) sprintf(*slot++ = text, FILTERS "%d", edit->filters);
  *slot = NULL;
  return copy;
}

// Returns from the caller with `call`, which takes its environment from `safe`, if the program
// needs another environment.
#define RETURN_IF_EDITED(environment, folder, name, searches_path, call) \
  do {                                                                   \
    __attribute__((cleanup(free_edit))) struct edit edit =               \
        plan_edit(environment, folder, name, searches_path, 4 * KIB);    \
    if (!edit.bytes) break;                                              \
    char *on_stack[edit.mapped ? 1 : edit.bytes / sizeof(char *) + 1];   \
    char **safe = apply_edit(&edit, edit.mapped ?: on_stack);            \
    return call;                                                         \
  } while (0)

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
  RETURN_IF_EDITED(environment, AT_FDCWD, path, false, NEXT(execve)(path, arguments, safe));
  return NEXT(execve)(path, arguments, environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[]) {
  RETURN_IF_EDITED(environment, AT_FDCWD, name, true, NEXT(execvpe)(name, arguments, safe));
  return NEXT(execvpe)(name, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[]) {
  RETURN_IF_EDITED(environ, AT_FDCWD, path, false, NEXT(execve)(path, arguments, safe));
  return NEXT(execv)(path, arguments);
}

EXPORTED int execvp(const char *name, char *const arguments[]) {
  RETURN_IF_EDITED(environ, AT_FDCWD, name, true, NEXT(execvpe)(name, arguments, safe));
  return NEXT(execvp)(name, arguments);
}

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[]) {
  RETURN_IF_EDITED(environment, file, "", false, NEXT(fexecve)(file, arguments, safe));
  return NEXT(fexecve)(file, arguments, environment);
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags) {
  RETURN_IF_EDITED(environment, folder, path, false,
                   NEXT(execveat)(folder, path, arguments, safe, flags));
  return NEXT(execveat)(folder, path, arguments, environment, flags);
}

#define SPAWNER(function, searches_path)                                                         \
  EXPORTED int function(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions, \
                        const posix_spawnattr_t *attributes, char *const arguments[],            \
                        char *const environment[]) {                                             \
    RETURN_IF_EDITED(environment, AT_FDCWD, name, searches_path,                                 \
                     NEXT(function)(pid, name, actions, attributes, arguments, safe));           \
    return NEXT(function)(pid, name, actions, attributes, arguments, environment);               \
  }

SPAWNER(posix_spawn, false)
SPAWNER(posix_spawnp, true)

// system and popen take no environment, so the process's own changes for good.
static void prepare_for_shell(void) {
  struct edit edit = plan_edit(environ, AT_FDCWD, "/bin/sh", false, 0);
  if (edit.mapped) environ = apply_edit(&edit, edit.mapped);
}

EXPORTED int system(const char *command) {
  prepare_for_shell();
  return NEXT(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  prepare_for_shell();
  return NEXT(popen)(command, mode);
}

// Inside libc these three reach the kernel without passing any function above.
static int exec_listed(const char *name, const char *first, va_list rest,
                       __typeof__(execv) *without_environment) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char *argument = first; argument; argument = va_arg(counted, const char *)) count++;
  va_end(counted);
  char *arguments[count + 1];
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
  return without_environment ? without_environment(name, arguments)
                             : execve(name, arguments, va_arg(rest, char **));
}

#define LISTED_EXEC(function, without_environment)                    \
  EXPORTED int function(const char *name, const char *first, ...) {   \
    va_list rest;                                                     \
    va_start(rest, first);                                            \
    int result = exec_listed(name, first, rest, without_environment); \
    va_end(rest);                                                     \
    return result;                                                    \
  }

LISTED_EXEC(execl, execv)
LISTED_EXEC(execlp, execvp)
LISTED_EXEC(execle, NULL)
