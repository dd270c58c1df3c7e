"""Memory that a program maps itself, and a heap's growth over time."""

import re
import subprocess

from test.e2e.test_heap import ALLOCATORS, MIB, under
from test.e2e.test_java import java_class
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.tperf import folded, tperf
from test.rigs.workloads import line_marked, program

REGIONS_MIB = {"reserves": 0, "uses_3_of_64": 3, "unmaps_2_of_8": 6, "gives_back_5_of_8": 3, "unmaps_all": 0, "maps_4": 4,
               "remaps_to_10": 6, "shares_2": 2, "breaks_7": 7, "mallocs_12": 12, "is_covered": 0, "covers_2": 2}
KEEPS_OBJECTS = """
import os
def keeps_objects():
    return [(number, number + 0.5) for number in range(1000, 501000)]
kept = keeps_objects()
os._exit(0)
"""


def grows(folder, *flags):
    return program(folder, "-g", *flags, source="grows.c")


def mib_of(path, function, *flags):
    return sum(weight for stack, weight in folded(path, *flags).items() if function in stack) / MIB


def check_regions(trace):
    found = {name: round(amounts(trace, name).kept / MIB, 1) for name in REGIONS_MIB}
    assert found == REGIONS_MIB and not trace.problems, found


@suites("default", only=["glibc"])
@suites("asan", "races", only=["glibc"])
@each(**ALLOCATORS)
def test_mappings_count_once_and_by_their_resident_pages(folder, allocator):
    trace = record_heap(folder, grows(folder), "regions", env=under(allocator))
    check_regions(trace)
    assert sum(folded(trace.path).values()) < (sum(REGIONS_MIB.values()) + 1) * MIB
    assert ("uses_3_of_64", "mmap") in {stack[-2:] for stack in folded(trace.path)}


def test_a_mapping_that_has_gone_counts_at_the_peak(folder):
    script = "import mmap\ndef fills():\n m = mmap.mmap(-1, 50 << 20)\n for _ in range(50): m.write(bytes(1 << 20))\nfills()"
    trace = record_heap(folder, "/usr/bin/python3", "-c", script, flags=("--peak",))
    assert 50 <= mib_of(trace.path, "fills") < 52, trace.log
    assert "without --peak" in tperf("report", "--timeline", trace.path, status=1).stderr


@suites("default")
def test_pythons_small_objects_count(folder):
    """Each has a tuple of 64 bytes and two numbers of 32, and 8 bytes in the list."""
    trace = record_heap(folder, "/usr/bin/python3", "-c", KEEPS_OBJECTS, flags=())
    assert 0.97 < mib_of(trace.path, "keeps_objects") * MIB / (500000 * 136) < 1.05, trace.log
    assert int(re.search(r"profile explained .* \((\d+)%\)", trace.log)[1]) > 90, trace.log


@suites("default")
def test_the_summary_tells_a_leak_from_a_cache(folder):
    text = record_heap(folder, grows(folder), "steadily", 1500, flags=()).log
    line = line_marked("grows.c", "maps")
    rate = re.search(rf"growing steadily by ([\d.]+) MiB a second\n +at keeps_mapping  grows.c:{line}\n", text)
    assert rate and 10 < float(rate[1]) < 15, text
    assert re.search(r"filled once, within \d+ ms\n +at fill_cache", text), text
    assert int(re.search(r"profile explained .* \((\d+)%\)", text)[1]) > 85, text


def test_the_summary_says_what_the_rest_is_likely_to_be(folder):
    script = "import os\nblocks = [bytes([1]) * 2000 for _ in range(40000)][::100]\nos._exit(0)"
    text = record_heap(folder, "/usr/bin/python3", "-c", script, flags=()).log
    assert "The rest is likely to be freed memory" in text, text


def rows_of(text):
    return [(float(live), function) for live, function in re.findall(r"s +([\d.]+) MiB .*# .*iB  (\w+)", text)]


@suites("default")
def test_a_timeline_by_default(folder):
    path = record_heap(folder, grows(folder), "steadily", 1100, flags=()).path
    rows = rows_of(tperf("report", "--timeline", path).stdout)
    assert len(rows) >= 10 and sorted(rows) == rows and abs(rows[-1][0] - sum(folded(path).values()) / MIB) < 0.11, rows
    assert sum(function == "keeps_mapping" for _, function in rows) >= len(rows) - 2, rows
    rows = rows_of(tperf("report", "--timeline", "--function", "keeps_blocks", path).stdout)
    assert {function for _, function in rows} == {"keeps_blocks"} and \
        abs(rows[-1][0] - mib_of(path, "keeps_blocks")) < 0.11, rows
    assert "churn" in tperf("report", "--timeline", "-e", "alloc_objects", path).stdout


def test_javas_frames_and_one_line_on_its_own_heap(folder):
    trace = record_heap(folder, *java_class("java", "KeepsBuffers", 1), flags=(), stdin=subprocess.DEVNULL)
    assert 9.4 < mib_of(trace.path, "KeepsBuffers.keepBuffer") < 11, trace.log
    assert trace.log.count("own allocator") == trace.log.count("own allocator, Java's") == 1, trace.log
