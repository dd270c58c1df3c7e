"""Programs behave with the heap profiler's library, idle or recording, as they do without it."""

import itertools
import os
import re

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import run
from test.rigs.tperf import tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import compile_c, program

LIBRARY = paths.OUT / "libtperf_heap.so"
JEMALLOC, TCMALLOC, CHECKER = "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libc_malloc_debug.so.0"


def preloading(folder, *libraries, **variables):
    return {**os.environ, "LD_PRELOAD": ":".join(map(str, filter(None, libraries))),
            "TPERF_HEAP_SOCKET": str(folder / "nobody"), **variables}


def check_unchanged(folder, *command, preload="", flags=("-i", 1), view=str, **variables):
    """Returns the output, which is the same plain, with the library idle, and under tperf heap."""
    env = preloading(folder, preload, **variables)
    plain = view(run(*command, env=env, cwd=folder).stdout)
    assert view(run(*command, env=preloading(folder, LIBRARY, preload, **variables), cwd=folder).stdout) == plain
    assert view(tperf("heap", *flags, "--", *command, env=env, cwd=folder).stdout) == plain
    return plain


@suites("default")
@each(**{mode: mode for mode in ("below_thread", "signal_stacks", "inside_main", "inside_thread", "near_main",
                                 "racing", "guarded_array")})
def test_stacks_beside_unreadable_memory(folder, mode):
    trace = record_heap(folder, program(folder, source="other_stacks.c"), mode)
    assert amounts(trace, "body", "allocate") == (1024 * 100, 1024 * 100) and not trace.problems
    for stack in {stack for stack in trace.callsites.values() if stack[-2:] == ("body", "allocate")}:
        if mode == "guarded_array":
            assert stack[0] == "_start" and stack[-4:-2] == ("main", mode), stack
        elif mode == "signal_stacks":  # The copy may reach the interrupted stack.
            assert stack[-3] == "handle" and (is_marker(stack[0]) or "use_and_free" in stack), stack
        else:
            assert len(stack) == 3 and not is_marker(stack[0]), stack


def own_new(folder, name, replaces, *flags):
    return compile_c(folder / name, "-O0", f"-DNAME={name}", f"-DREPLACES={replaces}", *flags,
                     source="own_new.cc", compiler="g++")


def own_new_library(folder, name, replaces, *flags):
    return own_new(folder, name, replaces, "-shared", "-fPIC", *flags)


@each(glibc="", jemalloc=JEMALLOC)
def test_plugins_that_replace_new(folder, allocator):
    """Some mixtures crash by themselves, and then they must crash in the same way."""
    plain = own_new_library(folder, "plain", 0)
    replacers = (own_new_library(folder, "partial", 1), own_new_library(folder, "arrays", 2),
                 own_new_library(folder, "symbolic", 1, "-Wl,-Bsymbolic"))
    host = program(folder, source="plugin_host.c")
    script = ["ulimit -c 0"]
    for mode, plugin in itertools.product(("local", "global", "deep", "lazy"), replacers):
        for loads in (f"{mode} {plugin}", f"{mode} {plugin} local {plain}", f"local {plain} {mode} {plugin}"):
            script.append(f"{host} {loads}; echo status $?")
    output = check_unchanged(folder, "sh", "-c", "\n".join(script), preload=allocator)
    assert ("symbolic: 2 new" if allocator else "partial: 6 new, 6 delete") in output, output


def test_a_program_that_replaces_new(folder):
    for replaces, preload in (1, ""), (2, ""), (1, JEMALLOC), (1, TCMALLOC):
        command = own_new(folder, "program", replaces)
        if preload:  # These do not pass the other forms on to the plain ones, so the program may abort.
            command = f"ulimit -c 0; {command}; echo $?"
            check_unchanged(folder, "sh", "-c", command, preload=preload)
        else:
            assert check_unchanged(folder, command) == "program: 6 new, 6 delete\n"


def test_a_replacement_with_a_symbol_version_of_its_own(folder):
    """The loader gives it to that library alone, and the runtime's to the program."""
    (folder / "versions").write_text("OWN { global: *; };")
    library = own_new_library(folder, "library", 1, "-Wl,--version-script=versions")
    command = own_new(folder, "program", 0, "-Wl,-z,now")
    assert check_unchanged(folder, command, preload=library) == "program: 0 new, 0 delete\n"
    host = program(folder, "-Wl,--no-as-needed", "-lstdc++", source="plugin_host.c")
    (folder / "versions").write_text("OWN { global: plugin_entry; _Znwm; _ZdlPv; };")
    check_unchanged(folder, "sh", "-c", f"ulimit -c 0; {host} local {library}; echo $?")


@each(jemalloc=JEMALLOC, tcmalloc=TCMALLOC)
def test_an_allocators_new_counts_however_it_is_bound(folder, allocator):
    env = preloading(folder, allocator)
    for flags in ("-Wl,-z,now",), ("-fno-plt",), ("-no-pie", "-fno-pie", "-Wl,--hash-style=sysv"):
        trace = record_heap(folder, compile_c(folder / "operators", *flags, source="operators.cc", compiler="g++"), env=env)
        assert amounts(trace, "keep_each") == (3855, 3855) and amounts(trace, "delete_each") == (3072, 0)
    plugin = compile_c(folder / "operators.so", "-shared", "-fPIC", source="operators.cc", compiler="g++")
    trace = record_heap(folder, program(folder, source="heap.c"), "plugins", plugin, plugin, env=env)
    assert amounts(trace, "keep_each") == (38550, 38550) and amounts(trace, "delete_each") == (30720, 0)


def wrapper_of_malloc(folder, *flags):
    (folder / "wrapper.c").write_text("""
        void *__libc_malloc(unsigned long), *__libc_realloc(void *, unsigned long), __libc_free(void *);
        void *malloc(unsigned long size) { return __libc_malloc(size); }
        void *realloc(void *block, unsigned long size) { return __libc_realloc(block, size); }
        void free(void *block) { __libc_free(block); }""")
    return compile_c(folder / "wrapper.so", "-shared", "-fPIC", *flags, source=folder / "wrapper.c")


@suites("default")
@each(glibc=False, under_a_wrapper=True)
def test_a_plugin_that_binds_to_libc_first(folder, is_wrapped):
    plugin = compile_c(folder / "plugin.so", "-shared", "-fPIC", source="deep_plugin.c")
    trace = record_heap(folder, program(folder, source="deep_plugin.c"), plugin,
                        env=preloading(folder, is_wrapped and wrapper_of_malloc(folder)))
    assert amounts(trace, "hands_over") == (7000, 0) and amounts(trace, "plugin_entry") == (203000, 3000)
    assert "mprotect" not in trace.notes


def test_a_program_whose_allocator_may_not_be_wrapped_is_left_out(folder):
    """The allocator's symbols share a page with its code. What the plug-in frees would seem leaked."""
    allocator = wrapper_of_malloc(folder, "-Wl,-z,noseparate-code")
    plugin = compile_c(folder / "plugin.so", "-shared", "-fPIC", "-Wl,--no-as-needed", allocator, source="deep_plugin.c")
    trace = record_heap(folder, program(folder, "-lseccomp", source="denies_mprotect.c"),
                        program(folder, source="deep_plugin.c"), plugin, env=preloading(folder, allocator))
    assert amounts(trace, "hands_over") == (0, 0)
    assert "deep_plugin): it may not use mprotect" in trace.notes, trace.notes


def test_wrapping_new_leaves_no_page_writable(folder):
    def protections(maps):
        pages = {}
        for start, end, rights, name in re.findall(r"^(\w+)-(\w+) (\S+) .* (/usr/\S+)$", maps, re.MULTILINE):
            pages[name, rights] = pages.get((name, rights), 0) + int(end, 16) - int(start, 16)
        return pages
    assert any("jemalloc" in name for name, _ in
               check_unchanged(folder, "cat", "/proc/self/maps", preload=JEMALLOC, view=protections))


@suites("default")
def test_glibcs_checks_stay_on(folder):
    command = program(folder, source="overrun.c")
    output = check_unchanged(folder, command, preload=CHECKER, MALLOC_CHECK_="3")
    assert output.split()[1::2] == ["caught"] * 8
    assert amounts(Trace(folder / "tperf.pftrace"), "main").allocated >= 10 * 17
    assert run(command, env=preloading(folder, CHECKER, LIBRARY, MALLOC_CHECK_="3")).stdout == output


def test_parts_of_cpythons_own_tests(folder):
    """They use threads, fork, load libraries, call back from C and map memory."""
    def results(output):
        return re.findall(r"^(?:\w+ \(.*\) \.\.\. .*|Ran \d+|OK.*|FAILED.*)", output, re.MULTILINE)

    suites = ("test.test_threading_local.ThreadLocalTest test.test_mmap.MmapTests ctypes.test.test_callbacks "
              "ctypes.test.test_loading test.test_os.ForkTests")
    lines = check_unchanged(folder, "sh", "-c", f"/usr/bin/python3 -B -m unittest -v {suites} 2>&1",
                            flags=("--no-inline",), view=results, PYTHONMALLOC="malloc")
    assert len(lines) > 100 and lines[-1].startswith("OK")
    assert amounts(Trace(folder / "tperf.pftrace"), "_start", "...", "_PyEval_EvalFrameDefault").allocated > 1 << 20
