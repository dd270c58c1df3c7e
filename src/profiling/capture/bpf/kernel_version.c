#include "src/profiling/capture/bpf/kernel_version.h"

#include <linux/version.h>
#include <string.h>

static unsigned parse(const char *text) {
  unsigned long parts[3] = {0};
  char *end;
  for (size_t i = 0; i < COUNT_OF(parts); i++, text = end + 1) {
    parts[i] = strtoul(text, &end, 10);
    if (*end != '.') break;
  }
  return KERNEL_VERSION(parts[0], parts[1], parts[2]);
}

// With hardened usercopy, these kernels take a lock in each read of a process's memory. A sample
// that interrupts the holder of that lock freezes the machine. Commit d319f344561d mended it.
static bool may_freeze(unsigned number) {
  return (number >= KERNEL_VERSION(5, 19, 0) && number < KERNEL_VERSION(6, 1, 36)) ||
         (number >= KERNEL_VERSION(6, 2, 0) && number < KERNEL_VERSION(6, 3, 10));
}

bool kernel_version_suits_bpf(const char *release, const char *version, struct error *error) {
  // Debian gives every update of a kernel the release X.Y.0, and the true number in its version.
  const char *debian = strstr(version, " Debian ");
  unsigned number = parse(release), packaged = debian ? parse(debian + strlen(" Debian ")) : 0;
  if (packaged >> 8 == number >> 8) number = packaged;
  if (number < KERNEL_VERSION(5, 17, 0))
    return error_set(error, "Linux %.40s is too old for it; use 6.1.36 or later", release);
  if (may_freeze(number)) {
    return error_set(error,
                     "Linux %.40s can freeze when BPF reads a stack; use 6.1.36 or a later 6.1, "
                     "or 6.3.10 or later",
                     release);
  }
  return true;
}
