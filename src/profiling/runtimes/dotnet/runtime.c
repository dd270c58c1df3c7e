// .NET's CoreCLR. We read none of its structures, so no version needs offsets:
//
//   generated code    Lies in a memory file named doublemapper. Some methods keep no frame pointer,
//                     so the rules are derived from the code.
//   precompiled code  Lies in the program's .dll files, which are not ELF.
//   names             With PerfMapEnabled=2, it writes jit-PID.dump, which has the names and the
//                     code of both kinds. With 1, it also writes perf-PID.map.
#include "src/profiling/runtimes/runtime.h"

#define VARIABLE "DOTNET_PerfMapEnabled"

static bool make_variable(char **variable) {
  return getenv(VARIABLE) || getenv("COMPlus_PerfMapEnabled") ||
         (*variable = strdup(VARIABLE "=2"));
}

// Before version 7, it writes all its files to /tmp, whatever it is told.
static void remove_files(const struct launched_process *process) {
  AUTO_BUFFER struct buffer path = {0};
  if (!process->maps_runtime) return;
  unlink(buffer_format(&path, "/tmp/perf-%d.map", process->pid));
  unlink(buffer_format(&path, "/tmp/perfinfo-%d.map", process->pid));
  unlink(buffer_format(&path, "/tmp/jit-%d.dump", process->pid));
}

const struct runtime dotnet_runtime = {
    .language = ".NET",
    .frame_type = "dotnet",
    .names = &dotnet_names,
    .file_glob = "@(libcoreclr.so|memfd:doublemapper)",
    .precompiled_suffix = ".dll",
    .make_variable = make_variable,
    .folder_variable = "DOTNET_PerfMapJitDumpPath",
    // Otherwise version 10 writes whole blocks of stubs, fails at one that is not all there, and
    // ends its jitdump.
    .naming_setting = {"DOTNET_PerfMapStubGranularity", "2"},
    .remove_files = remove_files,
    .naming_advice = ".NET with " VARIABLE "=1 and DOTNET_PerfMapStubGranularity=2",
};
