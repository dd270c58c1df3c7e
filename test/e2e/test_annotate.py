"""tperf annotate, against objdump and the lines that the workloads are known to run."""

import os
import re
import shutil
import time

from test.rigs import paths
from test.rigs.cases import suites
from test.rigs.processes import run
from test.rigs.tperf import record, tperf
from test.rigs.workloads import line_marked, program


def build(folder, *flags):
    """From a copy of the source, which a test may move or change.

    On a fast CPU the usual loop would spend a twentieth of its time reading the clock."""
    (folder / "src").mkdir(exist_ok=True)
    for name in "known.c", "frames.h":
        shutil.copy2(paths.WORKLOADS / name, folder / "src")
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-DTURNS_BETWEEN_CLOCKS=1000000", "-pthread", *flags,
        "src/known.c", "-o", "known", cwd=folder)


def recorded(folder, mode="chain", *flags):
    build(folder)
    record(folder, "./known", mode, 200, name="tperf", flags=flags)


def annotate(folder, *arguments, **options):
    return tperf("annotate", *arguments, cwd=folder, **options)


def total_of(text, source):
    return float(re.search(rf"([\d.]+)% +\d+  .*{re.escape(source)}", text)[1])


def instructions(text):
    """Each as its total share, whether it is marked, its address and its text."""
    return re.findall(r"^.{7}([ \d.]{5}).([ >]{2}) *([0-9a-f]+)  ([a-z].*)", text.partition("Instruction")[2], re.MULTILINE)


@suites("default", "asan")
def test_a_hot_loop(folder):
    recorded(folder)
    result = annotate(folder, "spin")
    rows = instructions(result.stdout)
    assert total_of(result.stdout, "sink += i") > 90 and not result.stderr
    assert 99 < sum(float(share) for share, *_ in rows if share.strip()) < 101
    theirs = run("objdump", "--disassemble=spin", "--no-show-raw-insn", folder / "known").stdout
    assert [row[2] for row in rows] == re.findall(r"^ +([0-9a-f]+):", theirs, re.MULTILINE)
    assert {row[2] for row in rows if ">" in row[1]} == set(re.findall(r"([0-9a-f]+) <spin\+0x\w+>$", theirs, re.MULTILINE))
    assert "<clock_gettime@plt>" in result.stdout and "inlined from thread_time_us" in result.stdout


@suites("default")
def test_a_call_has_the_share_of_its_callee(folder):
    recorded(folder, "chain", "--no-inline")
    text = annotate(folder, "recurse").stdout
    assert total_of(text, "spin();") == 100
    assert [row[3].split()[-1] for row in instructions(text) if row[0].strip()] == ["<spin>"]


@suites("default")
def test_a_function_that_was_inlined(folder):
    recorded(folder, "inlines")
    text = annotate(folder, "inlined_twice").stdout
    assert total_of(text, "spin();") == 100 and "Inlined into inlines:" in text, text
    assert not any("ret" in row[3] for row in instructions(text))


def test_a_template(folder):
    record(folder, program(folder, "-g", source="faults.cc"), "search", name="tperf")
    text = annotate(folder, "count_distinct*basic_string*").stdout
    assert re.search(rf"(9\d|100)\.\d% +{line_marked('faults.cc', 'SLOW')}  ", text) and "<memcmp@plt>" in text, text


@suites("default")
def test_python_has_its_source_alone(folder):
    (folder / "slow.py").write_bytes(b"\xef\xbb\xbfdef work():\r\n\tn = 1  # \x1b[31m\r\n"
                                     b"\treturn sum(i * n for i in range(5000000))\r\nwork()")
    record(folder, "/usr/bin/python3", "slow.py", name="tperf")
    result = annotate(folder, "work")
    assert total_of(result.stdout, "    return sum") > 99 and "Instruction" not in result.stdout and not result.stderr
    assert "  def work():\n" in result.stdout and r"# \x1b[31m" + "\n" in result.stdout


@suites("default")
def test_a_stripped_program(folder):
    build(folder, "-s")
    record(folder, "./known", "chain", 200, name="tperf")
    name = re.search(r"Function\n.* (known\+0x\w+)", tperf("report", cwd=folder).stdout)[1]
    result = annotate(folder, name)
    assert len(instructions(result.stdout)) > 10 and "no source lines" in result.stderr


@suites("default")
def test_source_that_has_changed_or_moved(folder):
    recorded(folder)
    os.utime(folder / "src/frames.h", (time.time() + 1,) * 2)
    assert "frames.h is newer" in annotate(folder, "spin").stderr
    (folder / "src").rename(folder / "moved")
    result = annotate(folder, "spin")
    assert "frames.h is missing" in result.stderr and "--source-dir" in result.stderr and instructions(result.stdout)
    assert total_of(annotate(folder, "spin", "--source-dir", "moved").stdout, "sink += i") > 90


WORK = "def work():\n    return sum(i for i in range(3000000))  # {}\nwork()\n"


def test_a_relative_path_gives_the_file_that_ran_or_a_warning(folder):
    for name in "ran", "unrelated":
        (folder / name).mkdir()
        (folder / name / "slow.py").write_text(WORK.format(name))
    trace = record(folder / "ran", "/usr/bin/python3", "-c", "import runpy; runpy.run_path('slow.py')").path
    assert "slow.py may not be the file that ran" in annotate(folder / "unrelated", "work", trace).stderr
    assert "slow.py may not be" in tperf("report", "--source", "-o", "page.html", trace, cwd=folder / "unrelated").stderr
    assert "slow.py is missing" in annotate(folder, "work", trace).stderr
    told = annotate(folder / "unrelated", "work", trace, "--source-dir", folder / "ran")
    assert "# ran" in told.stdout and not told.stderr
    (folder / "unrelated/slow.py").write_text("def other():\n    pass\n")
    assert "lacks the function" in annotate(folder, "work", trace, "--source-dir", "unrelated").stderr
    assert "# ran" in annotate(folder, "work", trace, "--source-dir", "unrelated", "--source-dir", "ran").stdout


@suites("default")
def test_a_librarys_file_is_not_the_projects_of_that_name(folder):
    for name in "library", "project":
        (folder / name).mkdir()
        (folder / name / "utils.py").write_text(WORK.format(name))
    record(folder, "/usr/bin/python3", folder / "library/utils.py", name="tperf")
    assert "# library" in annotate(folder, "work", "--source-dir", "project").stdout


def test_a_relative_path_of_native_code_starts_near_the_binary(folder):
    build(folder, f"-ffile-prefix-map={folder}=.")
    (folder / "bin").mkdir()
    trace = record(folder, shutil.move(folder / "known", folder / "bin"), "chain", 200).path
    (folder / "other/src").mkdir(parents=True)
    (folder / "other/src/frames.h").write_text("void spin(void);\n" * 100)
    result = annotate(folder / "other", "spin", trace)
    assert total_of(result.stdout, "sink += i") > 90 and not result.stderr


@suites("default")
def test_another_build_is_never_disassembled(folder):
    recorded(folder)
    (folder / "kept").mkdir()
    (folder / "known").rename(folder / "kept/known")
    assert "is missing" in annotate(folder, "spin", status=1).stderr
    build(folder, "-O1")
    result = annotate(folder, "spin", status=1)
    assert "another build id" in result.stderr and not instructions(result.stdout)
    assert instructions(annotate(folder, "spin", "--symbol-dir", "kept").stdout)


@suites("default")
def test_a_build_that_hides_its_folder(folder):
    build(folder, f"-ffile-prefix-map={folder}=.")
    trace = record(folder, "./known", "chain", 200)
    assert total_of(tperf("annotate", "spin", trace.path, cwd="/").stdout, "sink += i") > 90
