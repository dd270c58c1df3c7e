// The value of --from.
#include "src/report/model/clock_time.h"

#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_FREE char *text = fuzz_text(in);
  struct clock_time time;
  if (text && clock_time_parse(text, 1800000000, &time))
    clock_time_format(CLOCK_FOR_PEOPLE, clock_time_resolve(&time, UINT64_C(1) << 60, 1));
}
