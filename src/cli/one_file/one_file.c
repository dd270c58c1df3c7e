// Gives the static build what the others find in further files.
#include "src/base/one_file.h"

#include <capstone/capstone.h>
#include <nss.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "src/base/macros.h"
#include "src/base/text.h"

EMBED_FILE(heap_library, "gen/heap_library")

const struct one_file one_file = {heap_library, heap_library_end};

// glibc has these two sources of host names built in. It would load any other from this machine.
__attribute__((constructor)) static void choose_host_names(void) {
  __nss_configure_lookup("hosts", "files dns");
}

#define LINKED(name) \
  { #name, (void *)(name) }
static const struct {
  const char *name;
  void *address;
} functions[] = {
    LINKED(cs_open), LINKED(cs_option), LINKED(cs_malloc),      LINKED(cs_disasm_iter),
    LINKED(cs_free), LINKED(cs_close),  LINKED(pfm_initialize), LINKED(pfm_get_os_event_encoding)};

// The linker sends each call of dlopen and dlsym to these two.
void *open_linked_library(const char *name, int flags) __asm__("__wrap_dlopen");
void *find_linked_function(void *library, const char *name) __asm__("__wrap_dlsym");

void *open_linked_library(const char *name, int flags UNUSED) {
  bool is_linked = text_starts_with(name, "libcapstone.") || text_starts_with(name, "libpfm.");
  return is_linked ? (void *)functions : NULL;
}

void *find_linked_function(void *library UNUSED, const char *name) {
  for (size_t i = 0; i < COUNT_OF(functions); i++)
    if (!strcmp(name, functions[i].name)) return functions[i].address;
  return NULL;
}

// Capstone names the start of each CPU's decoder. With that of another CPU defined here, the linker
// leaves out megabytes of its tables.
#define LEAVE_OUT(cpu)                                                      \
  __attribute__((weak)) cs_err cpu##_global_init(void), cpu##_option(void); \
  cs_err cpu##_global_init(void) { return CS_ERR_ARCH; }                    \
  cs_err cpu##_option(void) { return CS_ERR_ARCH; }
// clang-format off
LEAVE_OUT(ARM) LEAVE_OUT(BPF) LEAVE_OUT(EVM) LEAVE_OUT(M680X) LEAVE_OUT(M68K) LEAVE_OUT(Mips)
LEAVE_OUT(MOS65XX) LEAVE_OUT(PPC) LEAVE_OUT(RISCV) LEAVE_OUT(SH) LEAVE_OUT(Sparc) LEAVE_OUT(SystemZ)
LEAVE_OUT(TMS320C64x) LEAVE_OUT(TRICORE) LEAVE_OUT(WASM) LEAVE_OUT(XCore)
