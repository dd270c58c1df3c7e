"""Programs that we did not write print the same, end the same and leave the same files with us as without us."""

import hashlib
import os
import shutil

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import WAYS, conditions
from test.rigs.processes import AS_NOBODY, run
from test.rigs.tperf import folded

PYTHON = """
import asyncio, hashlib, multiprocessing, pathlib, sqlite3
async def count(path):
    child = await asyncio.create_subprocess_exec('wc', path, stdout=-1)
    return await child.communicate(), child.returncode
async def count_all(paths):
    return await asyncio.gather(*map(count, paths))
def stretch(path):
    return hashlib.pbkdf2_hmac('sha1', path.read_bytes(), b'', 5000).hex()
paths = sorted(pathlib.Path('src').rglob('*.h'))[:60]
with multiprocessing.Pool(3) as pool, sqlite3.connect('db') as db:
    db.execute('create table t(x)')
    db.executemany('insert into t values (?)', zip(pool.map(stretch, paths)))
print(asyncio.run(count_all(paths)))
"""
NODE = """
const { createReadStream, createWriteStream } = require('fs'), { pipeline } = require('stream/promises');
const child = require('child_process').spawn('sort');
Promise.all([pipeline(createReadStream('numbers'), child.stdin),
             pipeline(child.stdout, require('zlib').createGzip(), createWriteStream('sorted.gz'))])
  .then(() => { console.log('done'); process.exitCode = 5; });
"""

# Each has a process that must be in the profile, the status that shows the script to have run, and the script.
# The folder holds a tree `src`, the workloads, and a long file `numbers`.
ROWS = {
    "make": ("cc1", 2, """printf '%%.o: workloads/%%.c; gcc -O2 -g -D_GNU_SOURCE -c $<\n' >Makefile
             make -s -j4 known.o lives.o stuck.o sleepers.o; gcc known.o -o known; make absent.o"""),
    "xz": ("xz", 0, "xz -k -2 -T2 --block-size=200000 numbers; xz -dc numbers.xz | cmp - numbers"),
    "tar": ("gzip", 0, "tar c --sort=name --mtime=@0 src numbers | gzip -9n >all.tgz; mkdir copy; tar xzvf all.tgz -C copy"),
    "git": ("git", 0, """git init -q -b main; git add src numbers; git commit -m first; git -c pack.threads=1 gc -q
            git fsck; git grep -c static; git clone -q --no-local . copy; rm -r .git/index copy/.git"""),
    "sort": ("sort", 0, "sort --parallel=2 -S 1M -T . -n numbers | uniq -c | sort -r >sorted; sha256sum sorted"),
    "pipes": ("dd", 128 + 15, """yes | head -c 200M | cksum; dd if=/dev/zero bs=4M count=200 status=none | wc -c
              dd if=/dev/urandom bs=8M count=8 status=noxfer | wc -c; cp numbers copy; cat copy numbers >both; kill $$"""),
    "python": ("python3", 0, 'python3 -c "$PYTHON"'),
    "node": ("node", 5, 'node -e "$NODE"'),
    "javac": ("javac", 0, "javac -J-XX:-UsePerfData -d classes workloads/Churn.java workloads/Hot.java"),
    "gofmt": ("xz", 0, f"{paths.GO}/bin/gofmt {paths.GO}/src/net/http | xz -1 >formatted.xz"),
}
ENVIRONMENT = {"PYTHON": PYTHON, "NODE": NODE, "GIT_CONFIG_NOSYSTEM": "1",
               **{f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER")
                  for what, value in (("NAME", "A"), ("EMAIL", "a@example.org"), ("DATE", "2020-01-01T00:00Z"))}}


def describe(path):
    content = os.readlink(path) if path.is_symlink() else path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
    return oct(path.lstat().st_mode), path.lstat().st_uid, content


def outcome_of(place, launcher, script, is_nobody):
    """Both runs are in one place, since programs write its path into their files."""
    shutil.copytree(paths.ROOT / "src/profiling", place / "src")
    shutil.copytree(paths.WORKLOADS, place / "workloads")
    (place / "numbers").write_text("".join(f"{number * 7919 % 1000003}\n" for number in range(300_000)))
    if is_nobody:
        run("chown", "-R", "65534:65534", place)
    environment = {**ENVIRONMENT, "PATH": f"/usr/bin:/bin:{place.parent}:{os.environ['PATH']}"}
    result = run(*launcher, "sh", "-ec", f"exec 2>errors\n{script}", cwd=place, env=environment, status=None)
    outcome = {str(path.relative_to(place)): describe(path) for path in place.rglob("*")}
    # Python gives a death by a signal as its negative, where we give a shell's status.
    outcome.update({"the status": result.returncode if result.returncode >= 0 else 128 - result.returncode,
                    "the output": result.stdout, "errors": (place / "errors").read_text()})
    shutil.rmtree(place)
    return outcome, result.stderr


def check_harmless(folder, row, condition, command, *flags):
    (process, status, script), is_nobody, path = row, condition.way == "confined", folder / "tperf.pftrace"
    if process == "node":  # It is often installed in a home folder.
        shutil.copy(shutil.which("node"), folder)
    plain, _ = outcome_of(folder / "place", AS_NOBODY * is_nobody, script, is_nobody)
    assert plain["the status"] == status, plain["errors"]
    with condition.load():
        ours, log = outcome_of(folder / "place", (*condition.tperf(folder, command), *flags, "-o", path, "--"), script,
                               is_nobody)
    changes = {name: (plain.get(name), ours.get(name)) for name in plain | ours if plain.get(name) != ours.get(name)}
    assert not changes, f"{changes!r:.2000}\n{log}"
    event = ("-e", "alloc_space") if command == "heap" else ()
    assert process in {stack[0] for stack in folded(path, "--group", "process", *event)}, log
    return f"{len(ours) - 2} files"


def each_row_under(ways):
    return each(**{f"{name}-{label}": (row, condition)
                   for name, row in ROWS.items() for label, condition in conditions(ways).items()})


@each_row_under(WAYS)
def test_record(folder, row, condition):
    """Ten times the default rate by stopping gives a fault ten times the chances."""
    return check_harmless(folder, row, condition, "record", "-F", 2000)


# The shell waits until the profiler has it, and the rest of the script starts from there.
ATTACHING = """mkfifo ../go; (read go <../go; exec "$@") & pid=$!
{} -o ../tperf.pftrace -p $pid >../log 2>&1 &
until grep -q tperf-heap /proc/$pid/maps; do sleep 0.01; done; echo >../go; wait $pid; status=$?; wait; exit $status"""


# These two would have all their memory before a descendant is old enough for an attach, so their input comes late.
LATE_INPUT = {"xz": ("xz", 0, "(sleep 1; cat numbers) | xz -2 -T2 --block-size=200000 >numbers.xz"),
              "sort": ("sort", 0, "(sleep 1; cat numbers) | sort --parallel=2 -S 1M -T . -n >sorted")}


@each(**{name: ROWS[name] for name in ("make", "python", "node", "javac")}, **LATE_INPUT)
def test_heap_of_running_processes(folder, process, status, script):
    plain, _ = outcome_of(folder / "place", (), script, False)
    launcher = "sh", "-c", ATTACHING.format(f"{paths.OUT}/tperf heap"), "sh"
    ours, _ = outcome_of(folder / "place", launcher, script, False)
    assert ours == plain and plain["the status"] == status, (folder / "log").read_text()
    assert process in {stack[0] for stack in folded(folder / "tperf.pftrace", "--group", "process", "-e", "alloc_space")}


@each_row_under(("root", "confined"))
def test_heap(folder, row, condition):
    return check_harmless(folder, row, condition, "heap")
