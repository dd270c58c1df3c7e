"""The HTML report, in Chromium and Firefox. page_scenes.js has what is done with each page."""

import functools
import json

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import folded
from test.ui import recipes, shared_cases

BROWSERS = "chromium", "firefox"
SCENES = {
    recipes.two_modes: "says_what_it_shows history zoom_stays search source_is_private filters keyboard",
    recipes.with_source: "functions_and_source narrow dark",
    recipes.phases: "typed_range shares_follow_the_range axis_and_readout tracks_by_keyboard resting_pointer",
    recipes.two_interpreters: "frames_keep_the_call inverted_frames_keep_the_call any_change_keeps_the_call "
                              "zoom_that_a_filter_cut search_tells_of_folded_frames",
    recipes.templates: "search_in_what_is_shown matches_among_narrow_frames",
    recipes.long_function: "a_frame_opens_its_function sorting_shows_the_top narrow_table",
    recipes.same_work: "table_of_a_diff noise_is_neutral narrow_diff dark_diff",
    recipes.moved_lines: "source_that_moved",
    recipes.same_build: "source_that_stayed",
    recipes.unlike_threads: "threads_of_a_diff",
    **{recipe: recipe.__name__ for recipe in (
        recipes.a_compiler, recipes.python, recipes.waits, recipes.the_wall_clock, recipes.nothing, recipes.a_diff,
        recipes.a_heap, recipes.hostile_names, recipes.a_namesake)}}
PAGES = {scene: recipe for recipe, scenes in SCENES.items() for scene in scenes.split()}


@functools.cache
def faults_in(browser):
    """A browser takes longer to start than a scene to play."""
    pairs = [f"{scene}={recipes.made_by(recipe)[0]}" for scene, recipe in PAGES.items()]
    return json.loads(run("node", paths.ROOT / "test/ui/page_scenes.js", browser, *pairs, timeout=600).stdout)


@each(**{f"{scene}_in_{browser}": (scene, browser) for scene in PAGES for browser in BROWSERS})
def test_the_page(folder, scene, browser):
    assert not faults_in(browser)[scene], faults_in(browser)[scene]


@each(**{f"{case}_in_{browser}": (case, browser) for case in shared_cases.CASES for browser in BROWSERS})
def test_the_page_agrees_with_the_text(folder, case, browser):
    shared_cases.check(case, browser)


def test_the_page_of_a_compiler_has_at_most_90_bytes_a_sample(folder):
    """The script and the style take 42 KB, so this holds only from about a thousand samples on."""
    page, _ = recipes.made_by(recipes.a_compiler)
    size = page.stat().st_size / folded(page.with_name("tperf.pftrace")).total()
    assert size <= 90, size
    return f"{size:.0f}"
