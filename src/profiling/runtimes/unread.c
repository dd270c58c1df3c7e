#include "src/profiling/runtimes/unread.h"

#include <fnmatch.h>
#include <stddef.h>

// An interpreter, or its library, with any version.
#define PROGRAM(name) "?(*/)@(" name "*([0-9.])|lib" name "*([-0-9.]).so*)"

const struct unread_runtime unread_runtimes[] = {
    {"Numba", "*/@(libllvmlite.so|numba/_dispatcher.*)",
     "NUMBA_ENABLE_SYS_MONITORING=1 with `python -m cProfile` times its functions"},
    {"PyPy", "?(*/)libpypy*-c.so", "`pypy3 -m cProfile` profiles its functions"},
    {"Perl", PROGRAM("perl"), "`perl -d:NYTProf`, of Devel::NYTProf, profiles its subroutines"},
    {"Lua", PROGRAM("lua"), "a hook set by `debug.sethook` can count its functions"},
    {"LuaJIT", PROGRAM("luajit"), "`luajit -jp` profiles its functions"},
    {"Erlang's VM", "?(*/)beam.smp",
     "ERL_FLAGS='+JPperf true' has it write a map, which names its functions"},
};

const struct unread_runtime *unread_runtime_of_module(const char *path) {
  for (size_t i = 0; i < UNREAD_RUNTIME_COUNT; i++)
    if (!fnmatch(unread_runtimes[i].path_glob, path, FNM_EXTMATCH)) return &unread_runtimes[i];
  return NULL;
}
