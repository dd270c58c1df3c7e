"""The static build as a plain user, in roots that have little or nothing else."""

import os
import re
import shlex
import shutil

from test.e2e.test_derived_rules import NO_CFI
from test.e2e.test_heap import check_exact
from test.e2e.test_names import INLINED
from test.e2e.test_top import Terminal
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import AS_NOBODY, run
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, compile_c

ENTER = """mount --bind "$0" "$0" && mount --bind "$0/work" "$0/work" && mount -t proc none "$0/proc" &&
           mount -o remount,bind,ro "$0" && exec "$@" """


class Root:
    """It has /tperf, /proc and /work, and only the last can be written."""

    def __init__(self, folder, system=None):
        self.path, self.work = folder / "root", folder / "root/work"
        if system:
            shutil.copytree(system, self.path, symlinks=True, ignore=shutil.ignore_patterns("share"))
        self.work.mkdir(parents=True)
        self.work.chmod(0o777)
        (self.path / "proc").mkdir()
        shutil.copy(paths.OUT / "tperf", self.path)
        self.launcher = ("unshare", "-m", "sh", "-c", ENTER, self.path, "unshare", "--root", self.path, "--wd", "/work",
                         "--setuid", 65534, "--setgid", 65534, "/tperf")

    def tperf(self, *arguments, **options):
        return run(*self.launcher, *arguments, env={"PATH": os.environ["PATH"]}, **options)

    def trace(self, command, *arguments):
        return Trace(self.work / "tperf.pftrace", self.tperf(command, *arguments).stderr)


def empty_root(folder):
    root = Root(folder)
    shutil.copy(paths.WORKLOADS / "frames.h", root.work)
    compile_c(root.path / "known", "-static", "-g", f"-ffile-prefix-map={paths.WORKLOADS}=/work")
    return root


def test_each_report_in_an_empty_root(folder):
    root = empty_root(folder)
    trace = root.trace("record", "-F", 1000, "--", "/known", "inlines", 300)
    trace.check(*INLINED)
    assert "spin  frames.h:" in trace.log, trace.log
    assert re.search(r"%.*sink \+= i[^>]*Instruction.*\bret\b", root.tperf("annotate", "spin").stdout, re.DOTALL)
    diff = "diff", trace.path.name, trace.path.name
    for arguments in ("report",), ("report", "-f", "html"), ("report", "-f", "folded"), ("script",), diff:
        assert root.tperf(*arguments).stdout == run(paths.ROOT / "out/release/tperf", *arguments, cwd=root.work).stdout
    assert "by stopping" in root.tperf("doctor", status=None).stdout


def test_waits_and_a_config_in_utf_16_in_an_empty_root(folder):
    root = empty_root(folder)
    root.trace("record", "--wall", "--", "/known", "chain", 300).check_count(*CHAIN, at_least=30)
    (root.work / "config").write_text("größe: 1", encoding="utf-16")
    assert "config:1" in root.tperf("record", "-c", "config", "--txt", status=None).stderr


def test_top_in_an_empty_root(folder):
    """A name in it is not ASCII, and nothing knows the terminal's."""
    root, terminal = Root(folder), Terminal(folder)
    compile_c(root.path / "known", "-static", "-Dspin=größe")
    command = shlex.join(map(str, ("env", "TERM=unheard-of", *root.launcher, "top", "--", "/known", "chain")))
    run(*terminal.tmux, "new-session", "-d", "-x", 90, "-y", 20, f"{command}; echo status $?; sleep 60")
    try:
        terminal.wait_for(r"Function, by self\n.*%  größe")
        terminal.press("q")
        terminal.wait_for("status")
    finally:
        run(*terminal.tmux, "kill-server")


def test_a_root_with_musl_and_busybox(folder):
    root = Root(folder)
    loader = f"lib/ld-musl-{os.uname().machine}.so.1"
    for name in "bin", "lib":
        (root.path / name).mkdir()
    shutil.copy(f"/{loader}", root.path / loader)
    shutil.copy("/bin/busybox", root.path / "bin")
    for name in "sh", "cat":
        (root.path / "bin" / name).symlink_to("busybox")
    compile_c(root.path / "known", *NO_CFI, compiler="musl-gcc")
    trace = root.trace("record", "-F", 1000, "--", "/bin/sh", "-c", "/known chain 300; echo done >said")
    trace.check(*CHAIN)
    assert (root.work / "said").read_text() == "done\n"
    assert "musl" in root.tperf("heap", "/known", status=1).stderr


@each(oldest="bullseye", newer="trixie")
def test_another_debian(folder, suite):
    root = Root(folder, paths.RIGS / f"root-{suite}")
    for name in "lib", "lib64", "bin":
        if not (root.path / name).exists():
            (root.path / name).symlink_to(f"usr/{name}")
    script = "def work(): return [bytes(9000) for _ in range(3000)], sum(i * i for i in range(9000000))\nkept = work()"
    trace = root.trace("record", "-F", 1000, "--", "/bin/dash", "-c", '/usr/bin/python3 -c "$0"; :', script)
    trace.check_count("_start", "...", "work", at_least=100)
    trace = root.trace("heap", "--", "/bin/dash", "-c", '/usr/bin/python3 -c "$0"; :', script)
    assert amounts(trace, "_start", "...", "work").allocated > 25e6, trace.log


def test_the_heap_of_a_program_on_the_oldest_glibc(folder):
    system = next((paths.RIGS / "old-glibc").glob("*/sysroot"))
    loader = next(system.glob("lib*/ld-linux*"))
    flags = (f"--sysroot={system}", f"-B{system}/usr/lib64",
             f"-Wl,-dynamic-linker,{loader},--disable-new-dtags,-rpath,{loader.parent}")
    check_exact(record_heap(folder, compile_c(folder / "heap", *flags, "-ldl", source="heap.c"), "exact"))
    starts = folder / "starts"
    run("gcc", "-D_GNU_SOURCE", *flags, paths.WORKLOADS / "starts.c", "-o", starts)
    assert not re.search("libdl|libpthread", run("readelf", "-d", starts).stdout)
    assert amounts(record_heap(folder, starts, "posix_spawn", starts), "main").allocated >= 11e6


def test_debuginfod_is_the_one_thing_that_it_lacks(folder):
    compile_c(folder / "known", "-s")
    run(paths.OUT / "tperf", "record", "./known", "chain", 100, cwd=folder)
    result = run(paths.OUT / "tperf", "symbolize", cwd=folder, status=None,
                 env={**os.environ, "DEBUGINFOD_URLS": "file:///none"})
    assert "the static build cannot fetch debug files" in result.stderr, result.stderr


def test_it_is_one_small_file(folder):
    assert "INTERP" not in run("readelf", "-l", paths.OUT / "tperf").stdout
    assert (paths.OUT / "tperf").stat().st_size <= 10e6
    assert "linux.perf" in run(*AS_NOBODY, shutil.copy(paths.OUT / "tperf", folder), "daemon", "--help").stdout
