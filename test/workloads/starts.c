// starts HOW PROGRAM: runs the program through the function of libc that HOW names, or by the bare
// system call. Some ways first give up root.
// Without arguments it is such a program: it allocates, and prints what it inherited.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef OWN_OPTIONS
const char *own_options(void) __asm__("__asan_default_options");
const char *own_options(void) { return "exitcode=9"; }
#endif

static int allocate(void) {
  for (int i = 0; i < 1000; i++) {
    void *volatile block = realloc(malloc(5000), 6000), *aligned;
    free(block);
    if (!posix_memalign(&aligned, 64, 100)) free(aligned);
  }
  const char *preloaded = getenv("LD_PRELOAD") ?: "";
  printf("done%s\n", strstr(preloaded, "libm.so.6") ? " with libm" : "");
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 3) return allocate();
  const char *how = argv[1], *path = argv[2];
  char **words = argv + 2;
  pid_t child = 0;
  int status = 0;
  if (!strcmp(how, "syscall")) syscall(SYS_execve, path, words, environ);
  if (!strcmp(how, "as_nobody") && !setuid(65534)) execv(path, words);
  // NOLINTBEGIN(cert-env33-c): these calls are what is tested.
  if (!strcmp(how, "system_as_nobody") && !setuid(65534)) return system(path);
  if (!strcmp(how, "popen_as_nobody") && !setuid(65534)) return pclose(popen(path, "w"));
  // NOLINTEND(cert-env33-c)
  if (!strcmp(how, "execve")) execve(path, words, environ);
  if (!strcmp(how, "execv")) execv(path, words);
  if (!strcmp(how, "execvp")) execvp(path, words);
  if (!strcmp(how, "execvpe")) execvpe(path, words, environ);
  if (!strcmp(how, "execl")) execl(path, path, NULL);
  if (!strcmp(how, "execlp")) execlp(path, path, NULL);
  if (!strcmp(how, "execle")) execle(path, path, NULL, environ);
  if (!strcmp(how, "fexecve")) fexecve(open(path, O_RDONLY), words, environ);
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
  if (!strcmp(how, "execveat")) execveat(AT_FDCWD, path, words, environ, 0);
#endif
  if (!strcmp(how, "posix_spawn")) posix_spawn(&child, path, NULL, NULL, words, environ);
  if (!strcmp(how, "posix_spawnp")) posix_spawnp(&child, path, NULL, NULL, words, environ);
  return child && wait(&status) == child ? WEXITSTATUS(status) : 127;
}
