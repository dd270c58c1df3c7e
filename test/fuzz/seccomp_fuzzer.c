// A seccomp filter, as the preload library reads it before the kernel has checked it.
#include "src/profiling/memory/seccomp_filter.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_FREE void *steps = fuzz_text(in);
  struct sock_fprog filter = {MIN(in.left / sizeof(struct sock_filter), UINT16_MAX), steps};
  struct planned_call vague = {1, {ANY_VALUE, ANY_VALUE, 2, ANY_VALUE}}, exact = {1, {0, -1, 2, 3}};
  if (seccomp_filter_may_kill(&filter, &exact) && !seccomp_filter_may_kill(&filter, &vague))
    abort();
}
