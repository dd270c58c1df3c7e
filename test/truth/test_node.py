"""The hottest functions of real programs against Node's own profiler, and Node with and without us."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import conditions
from test.rigs.processes import run
from test.rigs.tperf import folded
from test.rigs.trace import is_marker
from test.truth.test_harmless import check_harmless

POINTS, HOTTEST, WHOLE_PERCENT = 3, 10, 99
PROFILED = "--cpu-prof", "--cpu-prof-name=node.cpuprofile"
# V8's samples of the collector have no stack, and its profiler ends before it writes its file.
NOT_COMPARED = re.compile(r"v8::internal::(Heap::CollectGarbage|IncrementalMarking)|exit  node:")


def tsc(folder, packages):
    """It checks the declarations of its own libraries."""
    return packages / "typescript/lib/tsc.js", "--noEmit", "--lib", "esnext,dom", packages / "typescript/lib/typescript.d.ts"


def express(folder, packages):
    return shutil.copy(paths.ROOT / "test/truth/programs/shop.js", folder), packages / "express", 4


def name_in_trace(frame):
    file, line, column = Path(frame["url"]).name, frame["lineNumber"] + 1, frame["columnNumber"] + 1
    by_place = f"top-level@{file}" if (line, column) == (1, 1) else f"anonymous@{file}:{line}:{column}"
    return frame["functionName"] or by_place


def by_v8(folder):
    """Time by the innermost function of JavaScript."""
    profile = json.loads((folder / "node.cpuprofile").read_text())
    above, innermost = {}, {}
    for node in profile["nodes"]:  # A parent comes before its children.
        frame = node["callFrame"]
        innermost[node["id"]] = name_in_trace(frame) if frame["url"] else above.get(node["id"])
        above.update(dict.fromkeys(node.get("children", ()), innermost[node["id"]]))
    functions = Counter()
    for node, microseconds in zip(profile["samples"], profile["timeDeltas"]):
        functions[innermost[node]] += microseconds
    del functions[None]
    return functions


def by_us(path):
    """The same for the first process, and the time there whose JavaScript is not whole."""
    stacks = folded(path, "--lines", "--group", "pid", "--weight", "event")
    first = min({stack[0] for stack in stacks}, key=lambda label: int(re.findall(r"\[(\d+)\]", label)[0]))
    functions, marked = Counter(), Counter()
    for (process, *frames), count in stacks.items():
        names = [frame.partition("  ")[0] for frame in frames if re.search(r"  (.*\.[cm]?js|node:.*):\d+$", frame)]
        if process != first or not any(names or frame.startswith("[unread") for frame in frames):
            continue
        if markers := [frame for frame in frames if is_marker(frame) or frame.startswith(("[unread", "[unknown caller"))]:
            marked[markers[0]] += count
        if names and not any(map(NOT_COMPARED.match, frames)):
            functions[names[-1]] += count
    return functions, marked


def percent(counts, name):
    return 100 * counts[name] / counts.total()


# V8 keeps more exact records while its profiler runs, so one row takes the truth from a run of its own.
ROWS = {"tsc": (tsc, True), "express": (express, True), "tsc_unaided": (tsc, False)}
# Perf's copy does not reach JavaScript's frames.
WAYS = "bpf", "stop", "confined"


# V8 samples by the wall clock.
@each(**{f"{name}-{label}": (*row, condition)
         for name, row in ROWS.items() for label, condition in conditions(WAYS, ("quiet",)).items()})
def test_hottest(folder, make_command, is_same_run, condition):
    node, packages = shutil.which("node"), paths.NODE_PROGRAMS
    if condition.way == "confined":  # Both may lie in a home folder.
        node, packages = shutil.copy(node, folder), shutil.copytree(packages, folder / "node_modules")
    command = make_command(folder, packages)
    if not is_same_run:
        run(node, *PROFILED, *command, cwd=folder)
    run(*condition.tperf(folder, "record"), "--wall", "-F", 1000, "--", node, *PROFILED * is_same_run, *command, cwd=folder)
    (ours, marked), theirs = by_us(folder / "tperf.pftrace"), by_v8(folder)
    names = dict.fromkeys(name for counts in (theirs, ours) for name, _ in counts.most_common(HOTTEST))
    points = max(abs(percent(ours, name) - percent(theirs, name)) for name in names)
    whole = 100 - 100 * marked.total() / (ours.total() + marked.total())
    table = "\n".join(f"{name} has {percent(ours, name):.1f}% for {percent(theirs, name):.1f}%" for name in names)
    assert points <= POINTS and whole >= WHOLE_PERCENT, f"{table}\nof {ours.total()} ns, with {marked}"
    return f"{points:.1f} pt, {whole:.1f}% whole"


BUSY = "for (let i = 0; i < 2e7; i++) Math.sqrt(i); console.log(process.execArgv.length, process.env.NODE_OPTIONS)"
CACHED = "new vm.Script('1 + 1', {cachedData: fs.readFileSync('../cache')}).cachedDataRejected"
OWN_TMP = "mount -t tmpfs none /tmp"
SCRIPTS = {"snapshot": "node --snapshot-blob ../snapshot.blob", "code_cache": f'node -p "{CACHED}" | grep false',
           "jitless": f'node --jitless -e "{BUSY}"', "unwritable_folder": f'cd /proc; node -e "{BUSY}"'}
SCRIPTS_FOR_ROOT = {"read_only_tmp": f"""unshare -m sh -ec '{OWN_TMP} -o ro; node -e "{BUSY}"'""",
                    "pid_namespace": f"""unshare -mpf --mount-proc sh -ec '{OWN_TMP}; node -e "{BUSY}"; ls -A /tmp'"""}


@each(**{f"{name}-{label}": (script, condition) for name, script in (SCRIPTS | SCRIPTS_FOR_ROOT).items()
         for label, condition in conditions(loads=("quiet",)).items() if name in SCRIPTS or condition.way != "confined"})
def test_harmless(folder, script, condition):
    """The snapshot and the cache are made without us."""
    folder.chmod(0o777)
    if "snapshot" in script:
        (folder / "entry.js").write_text(f"require('v8').startupSnapshot.setDeserializeMainFunction(() => {{ {BUSY} }})")
        run("node", "--build-snapshot", "entry.js", cwd=folder)
    run("node", "-e", "fs.writeFileSync('cache', new vm.Script('1 + 1').createCachedData())", cwd=folder)
    return check_harmless(folder, ("node", 0, script), condition, "record", "-F", 2000)
