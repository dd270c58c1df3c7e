"""The HTML report, in Chromium and Firefox. page_scenes.js has what is done with each page."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

from test.e2e.test_python import SCENES
from test.e2e.test_report import record_hostile_name
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import BY_CPU_TIME, tperf
from test.rigs.workloads import compiler_command, program


def record(folder, *command, flags=(), name="tperf"):
    tperf("record", *flags, "-o", f"{name}.pftrace", "--", *command, cwd=folder)
    return (f"{name}.pftrace",)


def two_modes(folder):
    program(folder, "-g")
    return record(folder, "sh", "-c", "./known chain 600; ./known expression 200", name="two", flags=BY_CPU_TIME)


def with_source(folder):
    return *two_modes(folder), "--source"


def a_diff(folder):
    faults = program(folder, source="faults.cc")
    record(folder, faults, "steps", 300, 200, name="old", flags=BY_CPU_TIME)
    return *record(folder, "sh", "-c", "./faults steps 0 900; ./faults search", name="new", flags=BY_CPU_TIME), \
        "--diff", "old.pftrace"


def a_heap(folder):
    tperf("heap", "--", program(folder, source="faults.cc"), "leak", cwd=folder)
    return ()


def hostile_names(folder):
    record_hostile_name(folder)
    return ()


PAGES = {
    **dict.fromkeys(("says_what_it_shows", "history", "zoom_stays", "search", "source_is_private", "filters", "keyboard"),
                    two_modes),
    **dict.fromkeys(("functions_and_source", "narrow", "dark"), with_source),
    "a_compiler": lambda folder: record(folder, *compiler_command(folder, 12)),
    "python": lambda folder: record(folder, "/usr/bin/python3", SCENES, 0.3, "through_c"),
    "waits": lambda folder: record(folder, program(folder, source="faults.cc"), "contend", flags=("--off-cpu",)),
    "the_wall_clock": lambda folder: record(folder, "sh", "-c", f"{program(folder)} chain 200; sleep 0.2",
                                            flags=("--wall",)),
    "nothing": lambda folder: (*record(folder, "true"), "--thread", "nobody"),
    "a_diff": a_diff, "a_heap": a_heap, "hostile_names": hostile_names}


@functools.cache
def page_by(recipe):
    folder = Path(tempfile.mkdtemp(prefix="tperf-"))
    atexit.register(shutil.rmtree, folder)
    tperf("report", "-o", "page.html", *recipe(folder), cwd=folder)
    return folder / "page.html"


@functools.cache
def faults_in(browser):
    """A browser takes longer to start than a scene to play."""
    pairs = [f"{scene}={page_by(recipe)}" for scene, recipe in PAGES.items()]
    return json.loads(run("node", paths.ROOT / "test/ui/page_scenes.js", browser, *pairs, timeout=600).stdout)


@each(**{f"{scene}_in_{browser}": (scene, browser) for scene in PAGES for browser in ("chromium", "firefox")})
def test_the_page(folder, scene, browser):
    assert not faults_in(browser)[scene], faults_in(browser)[scene]


def test_the_page_of_a_compiler_is_under_half_its_trace(folder):
    """The script and the style take 54 KB, so this holds only from about a thousand samples on."""
    page = page_by(PAGES["a_compiler"])
    share = page.stat().st_size / page.with_name("tperf.pftrace").stat().st_size
    assert share < 0.5, share
    return f"{share:.2f}"
