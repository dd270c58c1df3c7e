"""The callers of .NET's methods, and the files that we have it write."""

import re
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import running, wait_until
from test.rigs.tperf import record, record_with
from test.rigs.trace import is_marker
from test.rigs.workloads import dotnet_command

PARTS = "Wrapper", "Store", "Table", "Stub", "Handler", "Library", "Replaced"


def check_callers(trace):
    """Each leaf has its own caller, and the stacks of the program are whole."""
    wrong, marked, seen = Counter(), Counter(), set()
    for stack, count in trace.stacks.items():
        # A method that was compiled again in a loop may still have its first frame.
        calls = [name for caller, name in zip(stack, stack[1:])
                 if not (name.endswith("OSR]") and name.rpartition("[")[0] == caller.rpartition("[")[0])]
        ours = "/".join(re.findall(r"Callers::(\w+)\(", "\n".join(calls)))
        if ours and ("[unknown caller]" in stack or is_marker(stack[0])):
            marked[stack] = count
        elif leaf := re.search(r"(\w+)Leaf", ours):
            seen.add(leaf[1])
            wrong[stack] = count * (not ours.startswith(f"Main/Time/{leaf[1]}Caller/{leaf[0]}"))
        else:
            wrong[stack] = count * ("Work" in ours)
    assert not +wrong and seen == set(PARTS), f"{seen}\n{trace.describe(+wrong)}"
    assert marked.total() <= 0.01 * trace.samples, trace.describe(marked)
    return f"{marked.total()} of {trace.samples} marked"


@suites("oldest-newest", only=["bpf"])
@each(bpf="bpf", perf="perf", stop="stop")
def test_every_method_has_its_caller(folder, capture):
    trace = record(folder, *dotnet_command(folder, "Callers.cs"), 250, flags=("--capture", capture, "-F", 2000))
    assert any("[PreJIT]" in name for stack in trace.stacks for name in stack), trace.describe()
    return check_callers(trace)


PRINTS_FOLDER = 'echo "folder $DOTNET_PerfMapJitDumpPath"'


@each(read_only_tmp=("-m", "mount -t tmpfs -o ro none /tmp"),
      full_tmp=("-m", "mount -t tmpfs -o size=4k none /tmp && head -c 4096 /dev/zero >/tmp/filler"),
      pid_namespace=("-pf --mount-proc", "true"))
def test_it_runs_as_without_us_and_leaves_no_file(folder, namespaces, preparation):
    """The program is copied out of /tmp, which a new one hides."""
    *start, dotnet, _ = dotnet_command(folder, "Callers.cs")
    script = f'{PRINTS_FOLDER} && mount -t tmpfs none /mnt && cp program.* /mnt && {preparation} && exec "$@"'
    trace = record_with((paths.OUT / "tperf",), folder, "--", "unshare", *namespaces.split(), "sh", "-c", script, "sh",
                        *start, dotnet.resolve(), "/mnt/program.dll", 100)
    assert trace.log.count('{"part"') == len(PARTS), trace.log
    assert not Path(re.search(r"folder (/.*)", trace.log)[1]).exists(), trace.log
    return check_callers(trace)


@each(ended=False, killed=True)
def test_no_file_stays_of_a_program_that_outlives_us(folder, is_killed):
    script = (f'{PRINTS_FOLDER} >place; (setsid "$@" >output; echo "status $?" >>output) & '
              'until [ -e go ]; do sleep 0.05; done')
    with running(paths.OUT / "tperf", "record", "--", "sh", "-c", script, "sh",
                 *dotnet_command(folder, "Callers.cs"), 200, cwd=folder) as recorder:
        wait_until(lambda: (folder / "output").exists() and (folder / "output").read_text())
        place = Path((folder / "place").read_text().split()[1])
        assert list(place.glob("jit-*.dump"))
        if is_killed:
            recorder.kill()
        (folder / "go").touch()
        recorder.wait()
    wait_until(lambda: "status" in (folder / "output").read_text())
    output = (folder / "output").read_text()
    assert output.count('{"part"') == len(PARTS) and "status 0" in output and not place.exists(), output
