"""tperf heap, its library in real programs, and reports on its profiles."""

import os
import re
import shutil

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import run
from test.rigs.tperf import as_nobody, folded, tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import compile_c, program, python_command

MIB = 1 << 20
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
EXACT = {"by_malloc": (101, 101), "by_calloc": (102, 102), "by_realloc": (103, 103), "by_reallocarray": (104, 104),
         "by_posix_memalign": (105, 105), "by_aligned_alloc": (128, 128), "by_memalign": (107, 107),
         "by_valloc": (108, 108), "by_strdup": (6, 6), "resized": (100, 0), "not_resized": (60, 60), "freed": (70, 0)}


def heap(folder):
    return program(folder, source="heap.c")


def check_exact(trace):
    found = {name: amounts(trace, "_start", "...", "main", "...", name) for name in EXACT}
    assert found == EXACT, (found, trace.log)
    assert not trace.problems


def under(allocator):
    assert not allocator or allocator in run("ldconfig", "-p").stdout
    return {**os.environ, "LD_PRELOAD": allocator}


@suites("default", only=["glibc"])
@each(**ALLOCATORS)
def test_an_interval_of_one_is_exact(folder, allocator):
    trace = record_heap(folder, heap(folder), "exact", env=under(allocator))
    check_exact(trace)
    assert any(stack[-1:] == ("by_malloc",) for stack in trace.callsites.values())
    assert not trace.value("select count(*) from stack_profile_mapping where name like '%libtperf_heap%'")


@suites("default", only=["glibc"])
@each(**ALLOCATORS)
def test_each_form_of_new_counts_once(folder, allocator):
    command = compile_c(folder / "operators", source="operators.cc", compiler="g++")
    trace = record_heap(folder, command, env=under(allocator))
    assert amounts(trace, "keep_each") == (3855, 3855) and amounts(trace, "delete_each") == (3072, 0)
    assert "keep_each" in {stack[-1] for stack in folded(trace.path)}
    assert not [stack for stack in folded(trace.path, "-e", "alloc_space") if "operator new" in stack[-1]]


@suites("default")
def test_new_in_a_plugin_of_a_c_program(folder):
    plugin = compile_c(folder / "operators.so", "-shared", "-fPIC", source="operators.cc", compiler="g++")
    trace = record_heap(folder, heap(folder), "plugins", plugin, plugin)
    assert amounts(trace, "main", "...", "keep_each").kept == 38550 and amounts(trace, "delete_each") == (30720, 0)


@suites("default")
def test_estimates_are_within_a_twentieth(folder):
    trace = record_heap(folder, heap(folder), "estimates", flags=())
    small, churn = amounts(trace, "leak_small"), amounts(trace, "churn")
    assert abs(small.kept / (64 * MIB) - 1) < 0.05 and abs(churn.allocated / (64 * MIB) - 1) < 0.05 and not churn.kept
    assert amounts(trace, "leak_large").kept == 64 * MIB and not trace.problems
    leaks, allocators = trace.log.split("Top allocators", 1)
    assert "leak_small" in leaks and "churn" not in leaks and "churn" in allocators and " MiB" in leaks


@suites("default")
def test_frees_by_other_threads(folder):
    trace = record_heap(folder, heap(folder), "threads", 50000)
    assert amounts(trace, "swap_blocks", "passed_around") == (4 * 50000 * 200, 0) and not trace.problems
    assert amounts(trace, "swap_blocks").allocated > 4 * 50000 * 400 and amounts(trace, "swap_blocks").kept == 0


@suites("default", "asan")
def test_forks_and_an_exec(folder):
    trace = record_heap(folder, heap(folder), "family", 50000)
    assert amounts(trace, "in_parent") == (300, 300) and amounts(trace, "main", "...", "in_raw_child") == (302, 302)
    assert amounts(trace, "_start", "...", "fork_often", "in_child").kept == 50 * 301
    assert trace.value("select count(distinct upid) from heap_profile_allocation") == 52
    check_exact(trace)
    by_process = folded(trace.path, "--group", "process")
    assert {stack[0] for stack in by_process if stack[-1] in ("in_parent", "by_malloc")} == {"heap", "successor"}


@suites("default", "races")
def test_libraries_in_turn_at_one_address(folder):
    plugins = [compile_c(folder / f"{name}.so", "-shared", "-fPIC", f"-DENTRY=entry_{name}", f"-DFRAME_BYTES={size}",
                         source="plugin.c") for name, size in (("a", 40), ("b", 200))]
    trace = record_heap(folder, heap(folder), "plugins", *plugins)
    for entry in "entry_a", "entry_b":
        assert amounts(trace, "_start", "...", "main", "...", entry, "from_plugin").kept == 4000


@suites("default")
def test_odd_places_to_allocate(folder):
    trace = record_heap(folder, heap(folder), "edges")
    expected = {("_start", "...", "before_main"): 500, ("_start", "...", "exit", "...", "after_main"): 501,
                ("coroutine_body", "on_coroutine"): 502, ("main", "...", "without_descriptors"): 503,
                ("main", "...", "raise", "...", "in_handler"): 504, ("deep",) * 151: 505}
    assert [amounts(trace, *path).kept for path in expected] == list(expected.values())
    assert not [stack for stack in trace.callsites.values() if stack and is_marker(stack[0])]


@suites("default")
def test_python_has_whole_stacks(folder):
    trace = record_heap(folder, *python_command(0.5), flags=(), env={**os.environ, "PYTHONMALLOC": "malloc"})
    everything = trace.value("select sum(max(size, 0)) from heap_profile_allocation")
    assert amounts(trace, "_start").allocated > 0.995 * everything > 10 * MIB and not trace.problems


@suites("default", "races")
def test_the_peak_and_dumps_in_between(folder):
    trace = record_heap(folder, heap(folder), "peak", flags=("-i", 1, "--peak"))
    assert amounts(trace, "leak_large").kept == 2 * MIB and not amounts(trace, "leak_small").kept
    assert "Held at the peak: 2.0 MiB" in trace.log
    script = f"(printf 1; sleep 1; printf f2) | {folder}/heap serve"
    trace = record_heap(folder, "sh", "-c", script, flags=("-i", 1, "--every", "100ms"))
    assert amounts(trace, "first") == (1000, 0) and not trace.problems
    early, whole = ({stack[-1] for stack in folded(trace.path, *flags)} for flags in (("--to", "700ms"), ()))
    assert early & {"first", "second"} == {"first"} and whole & {"first", "second"} == {"second"}


def test_a_range_takes_the_dump_that_was_due_at_its_edge(folder):
    script = f"(sleep 0.5; printf 1; sleep 1; printf 2) | {heap(folder)} serve"
    trace = record_heap(folder, "sh", "-c", script, flags=("-i", 1, "--every", "1s"))
    early, late = ({stack[-1] for stack in folded(trace.path, flag, "1s")} for flag in ("--to", "--from"))
    assert early & {"first", "second"} == {"first"} and late & {"first", "second"} == {"second"}


@suites("default")
def test_the_library_stands_alone(folder):
    library = paths.OUT / "libtperf_heap.so"
    assert re.findall(r"NEEDED +(\S+)", run("objdump", "-p", library).stdout) == ["libc.so.6"]
    names = set(run("nm", "-Dj", "--defined-only", library).stdout.split())
    assert names == set(
        "malloc calloc realloc reallocarray free posix_memalign aligned_alloc memalign valloc pvalloc "
        "execve execv execvp execvpe execl execlp execle fexecve execveat posix_spawn posix_spawnp "
        "system popen mmap mmap64 munmap mremap brk sbrk _exit prctl syscall dl_iterate_phdr".split())


@suites("default")
def test_without_root_from_a_path_with_a_space(folder):
    place = folder / "my tools"
    place.mkdir()
    shutil.copy(paths.OUT / "libtperf_heap.so", place)
    run(*as_nobody(place), "heap", "-i", 1, heap(folder), "exact", cwd=place)
    check_exact(Trace(place / "tperf.pftrace"))
    assert (place / "tperf.pftrace").stat().st_mode & 0o777 == 0o600


def test_refusals_and_exit_statuses(folder):
    static = compile_c(folder / "static", "-static")
    assert "linked statically" in tperf("heap", static, cwd=folder, status=1).stderr
    os.chown(heap(folder), 65534, 65534)
    (folder / "heap").chmod(0o4755)
    assert "setuid" in tperf("heap", folder / "heap", cwd=folder, status=1).stderr
    assert "cannot start" in tperf("heap", "./absent", cwd=folder, status=127).stderr
    assert "-i is '0'" in tperf("heap", "-i", 0, "true", cwd=folder, status=2).stderr
    assert not (folder / "tperf.pftrace").exists()
    tperf("heap", "sh", "-c", "exit 3", cwd=folder, status=3)
    tperf("heap", "-t", "200ms", "sleep", 60, cwd=folder)


@suites("asan")
def test_reports_in_every_format(folder):
    trace = record_heap(folder, heap(folder), "exact")
    for event, column, rows in (("space", "size", "true"), ("alloc_space", "size", "size > 0"),
                                ("objects", "count", "true"), ("alloc_objects", "count", "count > 0")):
        assert folded(trace.path, "-e", event).total() == trace.value(
            f"select sum({column}) from heap_profile_allocation where {rows}")
    assert folded(trace.path) == folded(trace.path, "-e", "space")
    assert re.search(r"108 B +[\d.]+% +108 B +by_valloc", tperf("report", trace.path).stdout)
    assert re.search(r"108 B +by_valloc", tperf("report", "-f", "html", trace.path).stdout)
    tperf("report", "-o", "heap.pprof", cwd=folder)
    pprof = next(paths.GO.glob("pkg/tool/*/pprof")), "-symbolize=none"
    raw = run(*pprof, "-raw", folder / "heap.pprof").stdout
    assert "objects/count alloc_objects/count alloc_space/bytes space/bytes" in raw
    assert re.search(r"^ +0 +1 +70 +0:", raw, re.MULTILINE), raw
    assert re.search(r"Type: space.*108B .* by_valloc", run(*pprof, "-top", folder / "heap.pprof").stdout, re.DOTALL)


def test_a_full_disk(folder):
    (folder / "disk").mkdir()
    script = f'mount -t tmpfs -o size=16k none disk; exec {paths.OUT}/tperf heap -o disk/out "$@"'
    log = run("unshare", "-m", "sh", "-c", script, "sh", *python_command(0.3), cwd=folder, status=1).stderr
    assert "No space left" in log and "stopping early" not in log and "lack of time" not in log
