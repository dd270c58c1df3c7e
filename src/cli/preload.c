#include "src/cli/preload.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "src/base/buffer.h"
#include "src/profiling/helper/elf_file.h"
#include "src/profiling/memory/advice.h"

// The daemon is this process, so a wait for it always ends, and only the profile would be hurt by
// cutting one short.
#define WAIT_MS "10000"

// As execvp would find it.
static int open_program(const char *program) {
  AUTO_FREE char *folders = strdup(strchr(program, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin");
  AUTO_BUFFER struct buffer path = {0};
  char *rest = folders;
  for (const char *folder; (folder = strsep(&rest, ":"));) {
    const char *candidate = buffer_format(&path, "%s%s%s", folder, *folder ? "/" : "", program);
    struct stat status;
    if (!access(candidate, X_OK) && !stat(candidate, &status) && S_ISREG(status.st_mode))
      return open(candidate, O_RDONLY | O_CLOEXEC);
  }
  return -1;
}

static const char *find_obstacle(const char *program) {
  AUTO_ELF_FILE struct elf_file file;
  struct stat status;
  GElf_Phdr interpreter;
  if (!elf_file_open(&file, open_program(program)) || fstat(file.fd, &status)) return NULL;
  if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
      (getuid() && fgetxattr(file.fd, "security.capability", NULL, 0) > 0)) {
    return HEAP_IS_SETUID;
  }
  // The loader itself has no interpreter either, but it has a name as a library.
  return elf_file_find_segment(&file, PT_INTERP, &interpreter) || elf_file_dynamic(&file, DT_SONAME)
             ? NULL
             : HEAP_IS_STATIC;
}

static bool add(struct preload *preload, const char *name, const char *value, bool keeps_old) {
  const char *old = keeps_old ? getenv(name) : NULL;
  char **slot = preload->variables;
  while (*slot) slot++;
  if (asprintf(slot, "%s=%s%s%s", name, value, old && *old ? ":" : "", old ?: "") < 0) *slot = NULL;
  return *slot;
}

bool preload_init(struct preload *preload, const char *program, struct error *error) {
  const char *obstacle = find_obstacle(program);
  if (obstacle) return error_set(error, "%.300s %s", program, obstacle);
  AUTO_FREE char *library = heap_advice_find_library();
  if (!library)
    return error_set(error, HEAP_LIBRARY_NAME
                     " is neither beside tperf nor in ../lib/tperf; build or install tperf again");
  if (strpbrk(library, ":;$"))
    return error_set(error,
                     "the loader cannot take the path %.300s; move tperf to one without : ; or $",
                     library);
  snprintf(preload->socket_name, sizeof preload->socket_name, "@tperf-heap-%08x%08x", arc4random(),
           arc4random());
  // LD_PRELOAD is split at spaces, and the search path is not.
  bool has_space = strchr(library, ' ');
  return (add(preload, HEAP_SOCKET_VARIABLE, preload->socket_name, false) &&
          add(preload, HEAP_WAIT_VARIABLE, WAIT_MS, false) &&
          add(preload, "LD_PRELOAD", has_space ? HEAP_LIBRARY_NAME : library, true) &&
          (!has_space || add(preload, "LD_LIBRARY_PATH", dirname(library), true))) ||
         error_out_of_memory(error);
}

void preload_deinit(struct preload *preload) {
  for (char **variable = preload->variables; *variable; variable++) free(*variable);
}
