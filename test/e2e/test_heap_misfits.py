"""Descendants of `tperf heap` that cannot take its library run as they do without it."""

import os
import shutil
import subprocess

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import HeapService, amounts, heap_source, own_filters, record_heap
from test.rigs.processes import run, running, wait_until
from test.rigs.tperf import tperf
from test.rigs.trace import Trace
from test.rigs.workloads import M32, RAW_CALLS, compile_c, program

# For each: its compiler, its flags, and the words of the note on it.
KINDS = {"address": ("gcc", ("-fsanitize=address",), "sanitizer"), "thread": ("gcc", ("-fsanitize=thread",), "sanitizer"),
         "leak": ("gcc", ("-fsanitize=leak",), "sanitizer"), "musl": ("musl-gcc", (), "musl"),
         "address_linked_in": ("gcc", ("-fsanitize=address", "-static-libasan"), "own allocator"),
         "address_with_own_options": ("gcc", ("-fsanitize=address", "-DOWN_OPTIONS"), "sanitizer"),
         "of_32_bits": ("gcc", M32, "32-bit")}
# Older sanitizers cannot start under some kernels' wider randomization of addresses.
FIXED_ADDRESSES = "setarch", "-R"


def misfit(folder, compiler, flags):
    return compile_c(folder / "misfit", *flags, source="starts.c", compiler=compiler)


def install(place):
    """Root's static programs get the library only if all users can read it, which the checkout may not allow."""
    shutil.copytree(paths.OUT / "by-cpu", place / "by-cpu", symlinks=True)
    shutil.copy(paths.OUT / "libtperf_heap.so", place)
    return shutil.copy(paths.OUT / "tperf", place)


def run_under_heap(folder, *command, launcher=paths.OUT / "tperf", **environment):
    """Returns all that the command printed, and what we did."""
    result = run(*FIXED_ADDRESSES, launcher, "heap", "-q", "--", "sh", "-c", '"$@" 2>&1', "sh", *command, cwd=folder,
                 env={**os.environ, **environment})
    return result.stdout, result.stderr


@each(**KINDS)
def test_a_scripts_child_is_left_alone(folder, compiler, flags, words):
    path = misfit(folder, compiler, flags)
    output, log = run_under_heap(folder, path, ASAN_OPTIONS="detect_leaks=1")
    assert output == "done\n" and path.name in log and words in log, (output, log)


@each(**KINDS)
def test_so_is_one_that_is_started_without_libc(folder, compiler, flags, words):
    """That is how Go and static programs start theirs."""
    output, _ = run_under_heap(folder, program(folder, source="starts.c"), "syscall", misfit(folder, compiler, flags))
    assert output == "done\n", output


def test_and_a_32_bit_one_where_our_folder_has_a_space(folder):
    output, _ = run_under_heap(folder, program(folder, source="starts.c"), "syscall", misfit(folder, "gcc", M32),
                               launcher=install(folder / "my tools"))
    assert output == "done\n", output


def test_a_sanitizer_that_is_preloaded(folder):
    sanitizer = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    script = f'LD_PRELOAD="$LD_PRELOAD:{sanitizer}" {program(folder, source="starts.c")}'
    assert run_under_heap(folder, "sh", "-c", script)[0] == "done\n"


@suites("default")
@each(platform_unset="unset PLATFORM", platform_set="PLATFORM='linux/amd64 linux/arm64'")
def test_a_shell_may_expand_the_librarys_path_again(folder, setting):
    script = f'set -u; {setting}; eval "LD_PRELOAD=$LD_PRELOAD {program(folder, source="heap.c")} exact"'
    trace = record_heap(folder, "sh", "-c", script)
    assert "ld.so" not in trace.log and amounts(trace, "after_main").kept == 501, trace.log


def test_each_way_to_start_a_program_keeps_the_other_preloaded_libraries(folder):
    starts, path = program(folder, source="starts.c"), misfit(folder, "gcc", ("-fsanitize=thread",))
    for how in "execve execv execvp execvpe execl execlp execle fexecve execveat posix_spawn posix_spawnp".split():
        for child in path, starts:
            name = child.name if how in ("execvp", "execvpe", "execlp", "posix_spawnp") else child
            output, log = run_under_heap(folder, starts, how, name, LD_PRELOAD="libm.so.6",
                                         PATH=f"{os.environ['PATH']}:{folder}")
            assert output == "done with libm\n" and ("sanitizer" in log) == (child == path), (how, output, log)


@each(**{mode: mode for mode in RAW_CALLS})
def test_calls_that_notice_what_stands_before_them(folder, mode):
    for child in program(folder, source="starts.c"), misfit(folder, "gcc", M32):
        command = program(folder, "-Wl,-z,now", source="raw_calls.c"), mode, 0, child
        assert run(*command).stdout == run_under_heap(folder, *command)[0] == "done\n"


def test_a_scripts_interpreter_counts(folder):
    (folder / "script").write_text(f"#! {misfit(folder, 'gcc', M32)}\n")
    (folder / "script").chmod(0o755)
    output, log = run_under_heap(folder, "./script")
    assert output == "done\n" and "32-bit" in log, (output, log)


@each(by_exec=((), "as_nobody"), by_system=((), "system_as_nobody"), by_popen=((), "popen_as_nobody"),
      from_a_static_program=(("-static",), "as_nobody"))
def test_a_user_who_may_not_read_the_library(folder, flags, how):
    folder.chmod(0o755)
    (folder / "private").mkdir(0o700)
    shutil.copy(paths.OUT / "libtperf_heap.so", folder / "private")
    output, log = run_under_heap(folder, program(folder, *flags, source="starts.c", name="parent"), how,
                                 program(folder, source="starts.c"),
                                 launcher=shutil.copy(paths.OUT / "tperf", folder / "private"))
    assert output == "done\n" and "may not read" in log, (output, log)


@each(**{name: KINDS[name] for name in ("thread", "musl", "of_32_bits")})
def test_such_a_command_is_refused(folder, compiler, flags, words):
    assert words in tperf("heap", misfit(folder, compiler, flags), cwd=folder, status=1).stderr
    assert not (folder / "tperf.pftrace").exists()


PHASES = "before_filter", "after_filter", "in_fork", "after_exec"


@each(that_spares_us=("prctl", "reboot", 4), on_reading_memory=("seccomp", "process_vm_readv", 3),
      on_sockets=("prctl", "socket", 2), on_what_sampling_needs=("seccomp", "madvise", 1))
def test_a_seccomp_filter_that_kills(folder, how, call, profiled_phases):
    trace = record_heap(folder, program(folder, source="sandboxed.c"), how, call)
    allocated = [amounts(trace, "main", phase).allocated for phase in PHASES]
    assert allocated == [100000] * profiled_phases + [0] * (4 - profiled_phases), (allocated, trace.log)
    assert ("seccomp filter" in trace.notes) == (profiled_phases < 4), trace.notes
    assert ("ends early" in trace.notes) == (profiled_phases == 1), trace.notes


def under_unread_filter(folder, call):
    """A static program installs the filter, so the library does not see that."""
    return program(folder, "-static", source="sandboxed.c", name="jail"), "seccomp", call


@each(on_sockets="socket", on_reading_memory="process_vm_readv", on_what_sampling_needs="madvise")
def test_a_filter_from_a_static_parent(folder, call):
    child = program(folder, source="sandboxed.c")
    assert run_under_heap(folder, *under_unread_filter(folder, call), "sh", "-c", f"{child} && echo done",
                          launcher=install(folder))[0] == "done\n"


def after_pid(pid):
    """Words before a command, in a PID namespace of its own, that give it the next id."""
    return "sh", "-c", f'echo {pid} >/proc/sys/kernel/ns_last_pid; "$@"; :', "sh"


@each(with_a_higher_pid=30000, after_pids_wrapped=400)
def test_a_process_under_such_a_filter_is_named(folder, pid):
    with open(folder / "log", "w") as log, running(
            "unshare", "--pid", "--fork", "--mount-proc", *after_pid(20000), install(folder), "heap", "-q",
            *after_pid(pid), *under_unread_filter(folder, "socket"), "cat",
            cwd=folder, stdin=subprocess.PIPE, stderr=log) as process:
        wait_until(lambda: "(cat)" in (folder / "log").read_text())
        process.communicate()
    assert "(cat) inherits a seccomp filter" in Trace(folder / "tperf.pftrace").notes


@each(by_pid="pid: {}", among_all="all: true")
def test_the_user_may_vouch_for_a_filter(folder, target):
    command = *under_unread_filter(folder, "reboot"), program(folder, source="heap.c")
    with HeapService(folder).start() as service:
        for is_vouched_for in False, True:
            with service.client(*command) as client, service.session(
                    heap_source("sampling_interval_bytes: 1 " + target.format(client.process.pid))) as session:
                client.do("1")
                trace = session.trace()
            assert amounts(trace, "first").kept == 1000 * is_vouched_for
            assert (f"TPERF_HEAP_SAFE_FILTERS={own_filters() + 1}" in trace.notes) != is_vouched_for, trace.notes
            service.client_env["TPERF_HEAP_SAFE_FILTERS"] = str(own_filters() + 1)


def test_a_filter_on_tperf_that_would_kill_the_command(folder):
    result = run(*under_unread_filter(folder, "process_vm_readv"), paths.OUT / "tperf", "heap",
                 program(folder, source="sandboxed.c"), cwd=folder, status=1)
    assert "seccomp filter" in result.stderr and not [*folder.glob("core*"), *folder.glob("*.pftrace")], result.stderr


def test_a_filter_on_tperf_that_fails_calls_or_spares_ours(folder):
    """The first is like a container's. The command then adds a filter of its own, and runs a program."""
    fails = program(folder, "-lseccomp", source="denies_mprotect.c")
    run(fails, *under_unread_filter(folder, "reboot"), paths.OUT / "tperf", "heap", "-i", 1,
        program(folder, source="sandboxed.c"), "prctl", "reboot", cwd=folder)
    trace = Trace(folder / "tperf.pftrace")
    assert [amounts(trace, "main", phase).allocated for phase in PHASES] == [100000] * 4 and not trace.notes, trace.notes


def test_a_program_that_cannot_count_its_filters_is_left_out(folder):
    output, log = run_under_heap(folder, "unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc && exec "$0"',
                                 program(folder, source="starts.c"))
    assert output == "done\n" and "cannot read /proc" in log, (output, log)
