"""The traces of which the tests make pages. A recipe fills a folder, and returns the arguments for tperf report."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from test.e2e.test_python import SCENES
from test.e2e.test_report import record_hostile_name
from test.rigs.tperf import BY_CPU_TIME, tperf
from test.rigs.workloads import compiler_command, program
from test.ui.made_traces import thread, write_trace


@functools.cache
def made_by(recipe):
    """The page, and the arguments that made it in its folder."""
    folder = Path(tempfile.mkdtemp(prefix="tperf-"))
    atexit.register(shutil.rmtree, folder)
    arguments = recipe(folder)
    tperf("report", "-o", "page.html", *arguments, cwd=folder)
    return folder / "page.html", arguments


def record(folder, *command, flags=(), name="tperf"):
    tperf("record", *flags, "-o", f"{name}.pftrace", "--", *command, cwd=folder)
    return (f"{name}.pftrace",)


def two_modes(folder):
    program(folder, "-g")
    return record(folder, "sh", "-c", "./known chain 600; ./known expression 200", name="two", flags=BY_CPU_TIME)


def with_source(folder):
    page, (trace,) = made_by(two_modes)
    return page.with_name(trace), "--source"


def a_diff(folder):
    program(folder, source="faults.cc")
    program(folder)
    for name, commands in ("old", "./faults steps 300 200"), ("new", "./faults steps 0 900; ./faults search"):
        record(folder, "sh", "-c", f"./known chain 400; {commands}", name=name, flags=BY_CPU_TIME)
    return "new.pftrace", "--diff", "old.pftrace"


def a_compiler(folder):
    return record(folder, *compiler_command(folder, 12))


def python(folder):
    return record(folder, "/usr/bin/python3", SCENES, 0.3, "through_c")


def waits(folder):
    return record(folder, program(folder, "-g", source="faults.cc"), "contend", flags=("--off-cpu",))


def the_wall_clock(folder):
    return record(folder, "sh", "-c", f"{program(folder)} chain 200; sleep 0.2", flags=("--wall",))


def rotated(folder):
    """A thread renames itself, and a shell waits for it, while the first file ends."""
    program(folder, source="titles.c")
    script = "sleep 0.4; ./titles thread; ./titles thread; :"
    record(folder, "sh", "-c", script, flags=("--rotate", "1s", "--wall"), name="part")
    return sorted(path.name for path in folder.glob("part*.pftrace"))


def a_heap(folder):
    tperf("heap", "--", program(folder, "-g", source="grows.c"), "steadily", 1500, cwd=folder)
    return ()


def nothing(folder):
    return *record(folder, "true"), "--thread", "nobody"


def hostile_names(folder):
    record_hostile_name(folder)
    return ()


def phases(folder):
    """Four seconds. `early` has the first two, and `late` the last one and a half, with a spike at 3.2 s."""
    return (write_trace(
        folder / "phases.pftrace",
        thread("early", ("main;load", 1951), ("main;walk;walk;visit;walk;leaf", 30), ("main;visit;walk;walk", 19)),
        thread("late", (None, 2500), ("main;serve", 700), ("main;spike", 100), ("main;serve", 700), tid=101),
        thread("helper", (None, 1000), ("main;load", 500), pid=200, tid=200, process="helper")),)


def suppressed(folder):
    return *phases(folder), "--suppress", "spike"


def two_interpreters(folder):
    """Both threads call `leaf` through the same frames of the interpreter, and the lighter one also through C."""
    start = "start;vm!eval"
    return (write_trace(
        folder / "python.pftrace",
        thread("heavy", (f"{start};py!heavy;py!leaf", 500), (f"{start};py!heavy;py!leaf;vm!take_gil", 200)),
        thread("light", (f"{start};py!light;py!leaf", 100), (f"{start};py!light;vm!call;vm!eval;py!leaf;vm!add", 50),
               (f"{start};py!light;py!other", 140), ("start;vm!take_gil", 10), tid=101)),)


VECTOR = "std::vector<int, std::allocator<int> >"


def templates(folder):
    """Of 400 light functions, which are too narrow to draw, one allocates."""
    return (write_trace(folder / "cpp.pftrace", thread(
        "app", (f"main;{VECTOR}::push_back(int const&)", 1500), (f"main;{VECTOR}::push_back(int const&);malloc", 99),
        *((f"main;light_{number}", 1) for number in range(400)), ("main;light_last;xalloc", 1))),)


def write_code(folder, blank_lines=0):
    (folder / "app.c").write_text("\n" * blank_lines + "".join(f"statement_{line}();\n" for line in range(1, 301)))


def long_function(folder):
    """`long_one` has samples on 150 lines, and the most on line 240. Among 300 other functions, `rare` comes last."""
    write_code(folder)
    return write_trace(folder / "long.pftrace", thread(
        "app", *((f"main@app.c:1;long_one@app.c:{line}", 1) for line in range(2, 301, 2)),
        ("main@app.c:1;long_one@app.c:240", 200), ("main@app.c:1;rare@app.c:7;short_one@app.c:9", 900),
        *((f"main@app.c:1;many@app.c:3;function_number_{number}", 2) for number in range(300)))), "--source"


def a_namesake(folder):
    """The file has no function of this name."""
    (folder / "app.py").write_text("def other():\n    pass\n")
    return write_trace(folder / "app.pftrace", thread("app", ("py!work@app.py:2", 10))), "--source"


def moved_lines(folder, build_id="b" * 20, moved=2):
    """Lines were added above, before either trace was recorded."""
    write_code(folder, moved)
    for name, shift, build in ("old", 0, "a" * 20), ("new", moved, build_id):
        write_trace(folder / f"{name}.pftrace", thread(
            "app", (f"work@app.c:{10 + shift}", 750), (f"work@app.c:{12 + shift}", 250)), build_id=build)
    return "new.pftrace", "--diff", "old.pftrace", "--source"


def same_build(folder):
    return moved_lines(folder, "a" * 20, 0)


def diff_of(*threads):
    """Each thread is a name, and the old and the new milliseconds of each stack. A name after a `/` is of a process."""
    def recipe(folder):
        for side, name in enumerate(("old", "new")):
            write_trace(folder / f"{name}.pftrace", *(
                thread(label.partition("/")[0], *((stack, pair[side]) for stack, pair in stacks.items()),
                       pid=200 if "/" in label else 100, tid=300 + index, process=label.partition("/")[2] or "app")
                for index, (label, stacks) in enumerate(threads)))
        return "new.pftrace", "--diff", "old.pftrace"
    return recipe


def around_the_limits(scale):
    """Against much code that kept its pace, functions of several weights with changes on both sides of each limit."""
    return {**{f"main;steady_{number}": (1500, round(1500 * scale)) for number in range(3)},
            **{f"main;group_{old};from_{old}_by_{percent}": (old, round(old * scale * percent / 100))
               for old in (4, 30, 120) for percent in (0, 25, 45, 55, 65, 80, 130, 140, 150, 160, 175, 200, 230, 300)},
            **{f"main;fresh_{new}": (0, new) for new in (1, 9, 30, 50, 70, 100, 200)}, "main;start_up": (200, 200)}


LONG_NAME = "a_namespace_with_a_long_name::AndAClassWithALongerOne::and_then_a_method_that_became_slower"
same_work = diff_of(("app", {f"main;{LONG_NAME}": (1000, 1300), "main;steady": (990, 990),
                             **{f"main;steady;once_{number}": (number % 2, 1 - number % 2) for number in range(20)}}))
equal_lengths = diff_of(("app", around_the_limits(1)))
a_longer_run = diff_of(("app", around_the_limits(2.5)))
crowded_out = diff_of(("app", {"main;a": (3000, 1800), "main;b": (3000, 1800), "main;c": (3000, 5400)}))
ambiguous = diff_of(("app", {"main;a": (400, 200), "main;b": (200, 400)}))
unlike_threads = diff_of(("busier", {"run;a": (500, 1500), "run;b": (500, 1500), "run;c": (500, 2500)}),
                         ("steady", {"run;d": (900, 900), "run;e": (900, 1300)}),
                         ("tool/tool", {"main;f": (1000, 500), "main;g": (1000, 500), "main;h": (300, 400)}))
