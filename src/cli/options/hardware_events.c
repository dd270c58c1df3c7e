#include "src/cli/options/hardware_events.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#include "src/tracing/wire.h"

// The library is loaded on demand, since linking its tables would slow the start of every command
// and of every helper process.
bool hardware_events_find(const char *name, Pb__RawEvent *raw) {
  void *library = dlopen("libpfm.so.4", RTLD_LAZY);
  struct perf_event_attr attr = {0};
  pfm_perf_encode_arg_t encoding = {&attr, .size = sizeof encoding};
  if (!library || FIND_FUNCTION(library, pfm_initialize)() ||
      FIND_FUNCTION(library, pfm_get_os_event_encoding)(name, PFM_PLM0 | PFM_PLM3,
                                                        PFM_OS_PERF_EVENT, &encoding) ||
      attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT)
    return false;
  WIRE_SET(*raw, type, attr.type);
  WIRE_SET(*raw, config, attr.config);
  WIRE_SET(*raw, config1, attr.config1);
  WIRE_SET(*raw, config2, attr.config2);
  return true;
}
