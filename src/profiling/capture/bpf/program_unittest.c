#include "src/profiling/capture/bpf/program.h"

#include "test/unit/unit.h"

static const char *refusal(const char *release, const char *version) {
  static struct error error;
  return bpf_sampler_suits_kernel(release, version, &error) ? "" : error.message;
}

TEST(old_kernels_are_refused) {
  assert_contains(refusal("5.10.0-32-amd64", "#1 SMP Debian 5.10.223-1 (2024-08-10)"), "too old");
  assert_contains(refusal("5.16.20", "#1"), "too old");
  assert_contains(refusal("", ""), "too old");
}

TEST(kernels_that_may_freeze_are_refused) {
  const char *releases[] = {"5.19.0-46-generic", "6.0.19", "6.1", "6.1.35", "6.2.16",
                            "6.3.9-arch1"};
  for (size_t i = 0; i < COUNT_OF(releases); i++)
    assert_contains(refusal(releases[i], "#1 SMP"), "freeze");
}

TEST(mended_kernels_are_taken) {
  const char *releases[] = {"5.18.19", "6.1.36", "6.1.300", "6.3.10", "6.4.0-rc1", "7.0"};
  for (size_t i = 0; i < COUNT_OF(releases); i++)
    assert_string_equal(refusal(releases[i], "#1 SMP"), "");
}

TEST(debians_true_number_counts) {
  assert_contains(refusal("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1"), "freeze");
  assert_string_equal(refusal("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2"), "");
  assert_string_equal(refusal("6.8.12-4-pve", "#1 SMP Debian 1:6.2.0"), "");
}
