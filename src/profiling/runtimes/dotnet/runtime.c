// .NET's CoreCLR. We read none of its structures, so no version needs offsets:
//
//   generated code    Lies in a memory file named doublemapper. We follow its frame pointers.
//   precompiled code  Lies in the program's .dll files, which are not ELF.
//   names             With PerfMapEnabled, it writes perf-PID.map, perfinfo-PID.map and
//                     jit-PID.dump in /tmp. The jitdump names both kinds of code.
#include "src/profiling/runtimes/runtime.h"

#define VARIABLE "DOTNET_PerfMapEnabled"

static bool make_variable(char **variable) {
  return getenv(VARIABLE) || getenv("COMPlus_PerfMapEnabled") ||
         (*variable = strdup(VARIABLE "=1"));
}

static void remove_files(const struct launched_process *process) {
  AUTO_BUFFER struct buffer path = {0};
  if (!process->maps_runtime) return;
  unlink(buffer_format(&path, "/tmp/perf-%d.map", process->pid));
  unlink(buffer_format(&path, "/tmp/perfinfo-%d.map", process->pid));
  unlink(buffer_format(&path, "/tmp/jit-%d.dump", process->pid));
}

const struct runtime dotnet_runtime = {
    .language = ".NET",
    .names = &dotnet_names,
    .file_glob = "@(libcoreclr.so|memfd:doublemapper)",
    .precompiled_suffix = ".dll",
    .make_variable = make_variable,
    .remove_files = remove_files,
    .naming_advice = ".NET with " VARIABLE "=1",
};
