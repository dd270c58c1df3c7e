"""Our frames in RuboCop and Composer, against rbspy, Excimer and Ruby's hook for calls."""

import itertools
import os
import re
import shutil
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import Condition, conditions
from test.rigs.processes import run
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded
from test.rigs.workloads import composer_command, rubocop_command

PROGRAMS = paths.ROOT / "test/truth/programs"
RBSPY = paths.RIGS / "rbspy/bin/rbspy"
MIN_SAMPLES, POINTS = 2000, 3
NATIVE_FILES = "<cfunc>", "<internal>"


def record(folder, condition, *command, process="ruby"):
    """The stacks of one program, where a frame is a name, a file and a line, and how many lack a frame."""
    folder.chmod(0o777)
    with condition.load():
        run(*condition.tperf(folder, "record"), "-F", 1000, "--", *command, cwd=folder,
            env={**os.environ, "HOME": str(folder), "COMPOSER_ALLOW_SUPERUSER": "1"})
    stacks, unread = Counter(), 0
    for stack, count in folded(folder / "tperf.pftrace", "--lines", "--group", "process").items():
        found = (re.fullmatch(r"(.*)  (?!.*\.[chS]:)(.*):(\d+)", frame) for frame in stack)
        frames = tuple((match[1], os.path.basename(match[2]), match[3]) for match in found if match)
        if any(frame.startswith("[unread") for frame in stack):
            unread += count
        elif frames and stack[0].startswith(process):
            stacks[frames] += count
    assert unread <= 0.01 * stacks.total(), (unread, stacks.total())
    return stacks, unread


def compare_hottest(ours, theirs):
    check_enough(min(ours.total(), theirs.total()), MIN_SAMPLES, f"{ours.total()} and {theirs.total()} samples")
    hottest = {name: (round(100 * ours[name] / ours.total(), 1), round(100 * theirs[name] / theirs.total(), 1))
               for side in (ours, theirs) for name, _ in side.most_common(10)}
    points = max(abs(found - true) for found, true in hottest.values())
    assert points <= POINTS, hottest
    return f"{points:.1f} pt"


def collapsed(path):
    lines = (line.rpartition(" ") for line in path.read_text(errors="replace").splitlines())
    return [(stack.split(";"), int(count)) for stack, _, count in lines]


def plain(name):
    return re.sub(r"[\w:]+[#.]", "", name)


@each(**conditions(("bpf", "stop", "confined")))
def test_rubocop_makes_each_call_that_we_show(folder, *condition):
    ruby, *command = rubocop_command(folder, "set")
    stacks, unread = record(folder, Condition(*condition), ruby, "-r", shutil.copy(PROGRAMS / "calls.rb", folder), *command)
    calls, shown = set((folder / "calls.txt").read_text().splitlines()), set()
    # The hook starts after RubyGems, and does not see itself. It has no event for the start of a file, an `eval`, a
    # `rescue`, or the block in which Ruby makes a regular expression once.
    for stack in (stack for stack in stacks if stack[0][1] == "rubocop"):
        frames = list(itertools.takewhile(lambda frame: frame[1] != "calls.rb", stack))
        for index, (name, file, line) in enumerate(frames[1:], 1):
            caller = next(frame for frame in reversed(frames[:index]) if frame[1] not in NATIVE_FILES)
            if not (file in NATIVE_FILES or name.startswith(("<top", "<main", "/", "rescue in", "ensure in"))
                    or frames[index - 1][0].endswith("eval") or (file, line) == caller[1:]):
                shown.add(f"{caller[1]}:{caller[2]} {file} {plain(name)}")
    assert len(shown) > 200 and not shown - calls, shown - calls
    return f"{stacks.total()} samples, {unread} unread, {len(shown)} calls"


@each(**conditions(("bpf", "stop"), ("quiet",)))
def test_rubocops_hottest_functions(folder, *condition):
    """rbspy names no function in C in Debian's stripped Ruby, so those count as their callers. If it stopped the
    program, it would count its own longer stops in deep stacks."""
    stacks, _ = record(folder, Condition(*condition), RBSPY, "record", "--silent", "-n", "--nonblocking", "-r", 400,
                       "-o", "collapsed",
                       "-f", "own.txt", "--raw-file", "raw", "--", *rubocop_command(folder, "irb"))
    ours, theirs = Counter(), Counter()
    for stack, count in stacks.items():
        ours.update(dict.fromkeys([plain(name) for name, file, _ in stack if file not in NATIVE_FILES][-1:], count))
    for stack, count in collapsed(folder / "own.txt"):
        theirs.update(dict.fromkeys([plain(frame.split(" - ")[0]) for frame in stack
                                     if "[c function]" not in frame][-1:], count))
    return compare_hottest(ours, theirs)


@each(**conditions(("bpf", "stop", "confined"), ("quiet",)))
def test_composers_hottest_functions(folder, *condition):
    """Excimer sees no function in C, and takes its samples at the next jump or call. So a small function that only calls
    one gives its time to its caller, and both sides count by the callers of Composer's wrappers of PCRE."""
    php, *command = composer_command(folder, 100)
    stacks, _ = record(folder, Condition(*condition), php,
                       f"-dauto_prepend_file={shutil.copy(PROGRAMS / 'excimer.php', folder)}", *command, process="php")
    ours, theirs = Counter(), Counter()

    def count_in(counts, names, count):
        names = [name for name in names if "::" in name and "\\Pcre\\" not in name]
        counts.update(dict.fromkeys(names[-1:], count))

    for stack, count in stacks.items():
        count_in(ours, [name for name, file, _ in stack if file not in NATIVE_FILES], count)
    for stack, count in collapsed(folder / "own.txt"):
        count_in(theirs, stack, count)
    return compare_hottest(ours, theirs)
