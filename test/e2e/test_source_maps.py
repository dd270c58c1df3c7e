"""TypeScript has its own files and lines, and a map that is not the code's gives none."""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, run, running, while_running
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import lasting_folder, line_marked

HOT, FIRST, SECOND = (line_marked("typed.ts", mark) for mark in ("hot", "first", "second"))
BODY = range(HOT - 3, HOT + 3)
ESBUILD = paths.NODE_PROGRAMS / f"@esbuild/linux-{'x64' if os.uname().machine == 'x86_64' else 'arm64'}/bin/esbuild"


@functools.cache
def built_by_tsc() -> Path:
    folder = lasting_folder()
    (folder / "src").mkdir()
    shutil.copy(paths.WORKLOADS / "typed.ts", folder / "src")
    run("node", paths.NODE_PROGRAMS / "typescript/bin/tsc", "--noCheck", "--sourceMap", "--target", "es2020",
        "--outDir", "dist", "src/typed.ts", cwd=folder)
    return folder


def project(folder):
    return Path(shutil.copytree(built_by_tsc(), folder / "my shop é"))


def lines_of_hot_function(trace):
    lines = Counter()
    for stack, count in folded(trace.path, "--lines", "--frames", "language").items():
        for frame in stack:
            if frame.startswith("countPairs  "):
                path, _, line = frame.partition("  ")[2].rpartition(":")
                lines[path, int(line)] += count
    return lines


def check_mapped(trace, source):
    lines = lines_of_hot_function(trace)
    assert all(path == str(source) and line in BODY for path, line in lines), f"{lines}\n{trace.notes}"
    assert lines[str(source), HOT] > 0.8 * lines.total() > 50, f"{lines}\n{trace.describe()}"
    assert "source map" not in trace.notes, trace.notes
    callers = {name for stack in trace.stacks if "countPairs" in stack
               for name in stack if name.startswith("anonymous@typed.ts:")}
    assert {int(name.split(":")[1]) for name in callers} == {FIRST, SECOND}, callers


def check_generated(trace, script, code, cause):
    hot = 1 + next(number for number, line in enumerate(code.splitlines()) if "// hot" in line)
    lines = lines_of_hot_function(trace)
    assert {path for path, _ in lines} == {str(script)} and lines[str(script), hot] > 0.8 * lines.total(), lines
    assert re.search(rf"the source map of .*typed\.js is not used: .*{cause}", trace.notes), trace.describe()


@suites("asan")
def test_a_map_beside_the_script(folder):
    root = project(folder)
    trace = record(folder, "node", root / "dist/typed.js", 0.5)
    check_mapped(trace, root / "src/typed.ts")
    listing = tperf("annotate", "countPairs", "-i", trace.path).stdout
    assert "src/typed.ts" in listing and re.search(rf"\b{HOT}\b.*// hot", listing), listing


def test_files_as_windows_saves_them(folder):
    root = project(folder)
    for path in (root / "dist").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    check_mapped(record(folder, "node", root / "dist/typed.js", 0.3), root / "src/typed.ts")


@each(inside_a_module=("typed.mjs", "--sourcemap=inline", "--format=esm"),
      on_one_line=("typed.js", "--sourcemap", "--bundle", "--minify-whitespace"))
def test_a_bundlers_map(folder, name, *flags):
    root = project(folder)
    run(ESBUILD, "src/typed.ts", f"--outfile=dist/{name}", *flags, cwd=root)
    check_mapped(record(folder, "node", root / "dist" / name, 0.3), root / "src/typed.ts")


@each(script="commonjs", module="module")
def test_under_tsx(folder, kind):
    """With an empty cache, the script must outlast the reading of Node, esbuild and the loader's scripts."""
    root = project(folder)
    (root / "package.json").write_text(json.dumps({"type": kind}))
    trace = record(folder, "node", paths.NODE_PROGRAMS / "tsx/dist/cli.mjs", root / "src/typed.ts", 2,
                   env={**os.environ, "TMPDIR": str(folder)})
    check_mapped(trace, root / "src/typed.ts")


@contextlib.contextmanager
def started(*command):
    with running(*command, 600, stdout=subprocess.PIPE) as node:
        node.stdout.readline()
        yield node.pid


def attach(folder, pid):
    log = tperf("record", "-p", pid, "--", *while_running(pid, 0.3), cwd=folder).stderr
    return Trace(folder / "tperf.pftrace", log)


def test_a_script_that_was_built_again_keeps_its_generated_lines(folder):
    root = project(folder)
    script = root / "dist/typed.js"
    code = script.read_text()
    with started("node", script) as pid:
        run(ESBUILD, "src/typed.ts", "--outfile=dist/typed.js", "--sourcemap", cwd=root)
        check_generated(attach(folder, pid), script, code, "no longer the code that runs")


@each(for_other_code=("it was made for other code", lambda text: text.replace('"mappings":"', '"mappings":";')),
      cut_short=("not JSON", lambda text: text[:-9]),
      too_large=("over 64 MiB", lambda text: text + " " * (64 << 20)))
def test_a_wrong_map_is_not_used(folder, cause, change):
    script = project(folder) / "dist/typed.js"
    source_map = script.with_suffix(".js.map")
    source_map.write_text(change(source_map.read_text()))
    check_generated(record(folder, "node", script, 0.3), script, script.read_text(), cause)


def test_a_map_that_the_process_may_not_read_is_not_read(folder):
    folder.chmod(0o755)
    root = project(folder)
    root.chmod(0o755)
    script = root / "dist/typed.js"
    script.with_suffix(".js.map").chmod(0o600)
    with started(*AS_NOBODY, shutil.copy(shutil.which("node"), folder), script) as pid:
        check_generated(attach(folder, pid), script, script.read_text(), "may not read")
