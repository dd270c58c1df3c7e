#include "src/profiling/memory/client/carried.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/connection.h"
#include "src/profiling/memory/client/sandbox.h"
#include "src/profiling/runtimes/own_exec.h"

static struct stat own_file;  // As it was at the start.

const char *carried_path(void) {
  const char *path = loaded_file_own_path();
  return strncmp(path, "/proc/", strlen("/proc/")) == 0 ? path : NULL;
}

static bool read_status(struct stat *status) {
  return !syscall(SYS_newfstatat, AT_FDCWD, carried_path(), status, 0);
}

// faccessat leaves out the capabilities that the exec is going to drop.
enum heap_obstacle carried_find_obstacle(bool is_static) {
  struct stat now;
  if (!read_status(&now) || now.st_dev != own_file.st_dev || now.st_ino != own_file.st_ino ||
      !(now.st_mode & HEAP_LIBRARY_IS_OFFERED) ||
      syscall(SYS_faccessat, AT_FDCWD, carried_path(), R_OK))
    return HEAP_LIBRARY_OUT_OF_REACH;
  return is_static ? HEAP_STARTS_WITHOUT_LIBC : HEAP_NO_OBSTACLE;
}

// The place ends with the variable, or before a separator.
const char *carried_find_place(const char *value) {
  size_t length = strlen(carried_path() ?: "");
  for (const char *run = value, *end; length && (run = strchr(run, ':')); run = end) {
    end = run + strspn(run, ":");
    if ((size_t)(end - run) >= length + (run > value) + (*end != '\0'))
      return end - length - (*end != '\0');
  }
  return NULL;
}

__attribute__((constructor)) static void start_if_carried(void) {
  if (!carried_path()) return;
  KEEP_ERRNO;
  client_start();
  // The text itself must change, since a program may read its environment from the stack.
  char *start = strstr(getenv("LD_PRELOAD") ?: "", carried_path());
  if (start) memset(start, ':', strlen(carried_path()));
  sandbox_count_known_filters();
  if (sandbox_forbids(FOR_STARTING)) return;
  read_status(&own_file);
  if (loaded_file_find_exporter(RUNTIME_OWN_EXEC_SYMBOL, &(struct loaded_file){0}))
    connection_report_obstacle(HEAP_STARTS_WITHOUT_LIBC, "");
}
