#include "src/profiling/helper/vdso.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "src/base/file.h"
#include "src/base/macros.h"

#if defined(__x86_64__)
#include <asm/prctl.h>

// The start of the first of our own mappings whose line has this text, or null.
static void *find_own_mapping(const char *name, size_t *size) {
  FILE *maps = fopen("/proc/self/maps", "re");
  char line[256], *rest = NULL;
  uintptr_t start = 0;
  while (maps && !start && fgets(line, sizeof line, maps)) {
    if (strstr(line, name) && !strchr(line, '/')) start = strtoul(line, &rest, 16);
  }
  if (start) *size = strtoul(rest + 1, NULL, 16) - start;
  if (maps) fclose(maps);
  return (void *)start;  // NOLINT(*-int-to-ptr)
}

// For the sake of checkpointing, the kernel maps any of its vDSOs into a process that has none. So
// a child gives up its own, and asks for the other.
static void write_32_bit_vdso(int fd) {
  pid_t child = fork();
  if (child > 0) waitpid(child, NULL, 0);
  if (child) return;
  size_t size;
  void *start;
  while ((start = find_own_mapping(" [vvar", &size) ?: find_own_mapping(" [vdso]", &size))) {
    if (munmap(start, size)) _exit(1);
  }
  if (syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, 0) > 0 &&
      (start = find_own_mapping(" [vdso]", &size)))
    file_write_all(fd, start, size);
  _exit(0);
}
#else
static void write_32_bit_vdso(int fd UNUSED) {}
#endif

int vdso_copy(bool is_32_bit) {
  const Elf64_Ehdr *own = (const void *)getauxval(AT_SYSINFO_EHDR);  // NOLINT(*-int-to-ptr)
  int fd = memfd_create("vdso", MFD_CLOEXEC);
  if (fd >= 0 && is_32_bit) {
    write_32_bit_vdso(fd);
  } else if (fd >= 0 && own) {
    file_write_all(fd, own, own->e_shoff + own->e_shnum * sizeof(Elf64_Shdr));
  }
  return fd;
}
