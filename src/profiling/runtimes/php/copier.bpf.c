// The BPF program that copies a thread's frames into a chain.
#include "src/profiling/runtimes/script/bpf_copier.h"
// This needs the one above.
#include "src/profiling/runtimes/php/walk.h"

SCRIPT_BPF_COPIER(php)
