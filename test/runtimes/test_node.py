"""Each version of Node that we read, and one that we do not."""

import shutil
from pathlib import Path

from test.e2e.test_javascript import CALLS, TIERS, check_call_stacks, check_calls, check_kinds, check_turnover
from test.e2e.test_saved_memory import NODE_TIERS, check_saved_node
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.guest import Guest
from test.rigs.processes import run
from test.rigs.tperf import record

VERSIONS = 20, 22, 24, 26
ALL_TIERS = {**TIERS, "maglev": ("--maglev", "--max-opt=2")}
each_version = each(**{str(version): version for version in VERSIONS})


def node(version):
    return paths.RIGS / f"node{version}/bin/node"


@suites("oldest-newest", only=["20-inlined", "24-maglev", "26-baseline", "26-inlined"])
@each(**{f"{version}-{name}": (version, *flags) for version in VERSIONS for name, flags in ALL_TIERS.items()
         if (version, name) != (20, "maglev")})
def test_each_tier(folder, version, *flags):
    return check_calls(folder, node(version), *flags)


@each_version
def test_by_stopping(folder, version):
    return check_calls(folder, node(version), capture="stop")


@suites("oldest-newest", only=["26"])
@each_version
def test_every_kind_of_code_and_of_name(folder, version):
    check_kinds(folder, node(version))


@each_version
def test_a_function_that_was_collected_never_has_anothers_name(folder, version):
    return check_turnover(folder, node(version))


@suites("oldest-newest", only=["26-optimized"])
@each(**{f"{version}-{name}": (version, *tier) for version in VERSIONS for name, tier in NODE_TIERS.items()})
def test_saved_memory(folder, version, *tier):
    return check_saved_node(node(version), *tier)


@each(**TIERS)
def test_a_stripped_program(folder, *flags):
    run("strip", "-o", folder / "node", shutil.which("node"))
    return check_calls(folder, folder / "node", *flags)


@suites("oldest-newest", only=["20"])
@each(**{"20": 20, "22": 22})
def test_a_stripped_library(folder, version):
    library = next(node(version).parent.parent.glob("lib/libnode.so.*"))
    run("strip", "-o", folder / library.name, library)
    launcher = "env", f"LD_PRELOAD={folder / library.name}"
    check_kinds(folder, *launcher, node(version))
    return check_calls(folder, *launcher, node(version), "--max-opt=1")


def test_another_version_has_one_note_or_its_map(folder):
    trace = record(folder, node(18), CALLS, 1.5)
    assert trace.notes.count("V8 10.2 have only native frames") == 1 and not trace.count("leafA"), trace.describe()
    trace = record(folder, node(18), "--perf-basic-prof", "--interpreted-frames-native-stack", CALLS, 1.5)
    Path(f"/tmp/perf-{min(trace.pids)}.map").unlink()
    assert "only native frames" not in trace.notes, trace.notes
    trace.check_count("main", "...", "callerA", at_least=50)


def add_debians_node(root):
    """It is of a newer Debian than the guest's other programs, so it runs on its own loader."""
    rig = paths.RIGS / "node-arm64"
    shutil.copytree(rig / "usr/share/nodejs", root / "usr/share/nodejs", symlinks=True)
    shutil.copytree(rig / "usr/lib/aarch64-linux-gnu", root / "node", True, shutil.ignore_patterns("gconv"))
    shutil.copy(rig / "usr/bin/node", root / "node")
    (root / CALLS.parent.relative_to("/")).mkdir(parents=True)
    shutil.copy(CALLS, root / CALLS.relative_to("/"))


def test_arm64(folder):
    machine, figures = Guest("arm64", "max,pauth-impdef=on", add_debians_node), []
    with machine.owned:
        for capture, flags in ("bpf", ""), ("bpf", "--max-opt=0"), ("stop", "--no-turbo-inlining"):
            node = f"/node/ld-linux-aarch64.so.1 --library-path /node /node/node {flags}"
            # Under emulation, tperf takes longer to read libnode than the script runs.
            script = f"-e 'setTimeout(() => require(\"{CALLS}\"), 20000)' calls"
            log = machine.sh(f"tperf record --capture {capture} -F 200 -- {node} {script} 8")
            figures.append(check_call_stacks(machine.trace(log=log)))
    return "; ".join(figures)
