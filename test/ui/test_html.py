"""The HTML report, in Chromium."""

import json

from test.e2e.test_report import record_hostile_name
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.tperf import tperf
from test.rigs.workloads import program


def use_page(folder, function, *flags):
    tperf("report", "-o", "out.html", *flags, cwd=folder)
    seen = json.loads(run("node", paths.ROOT / "test/ui/flame_graph.js", folder / "out.html", function).stdout)
    assert not seen["errors"] and not seen["blocked"] and not seen["images"], seen
    return seen


def find(frames, name):
    return next(frame for frame in frames if frame["name"] == name)


def record_two_modes(folder):
    tperf("record", "--", "sh", "-c", f"{program(folder)} chain 600; ./known expression 200", cwd=folder)


def test_zoom_search_and_inversion(folder):
    record_two_modes(folder)
    seen = use_page(folder, "expression")
    assert 70 < find(seen["first"], "chain")["width"] < 80 and 20 < find(seen["first"], "expression")["width"] < 30
    assert find(seen["first"], "main")["top"] < find(seen["first"], "chain")["top"]
    assert find(seen["zoomed"], "expression")["width"] == 100 and all(f["name"] != "chain" for f in seen["zoomed"])
    assert [frame["name"] for frame in seen["searched"] if frame["isMatch"]] == ["expression"]
    assert 20 < float(seen["matched"].split("%")[0]) < 30
    assert max(seen["inverted"][1:], key=lambda frame: (frame["width"], -frame["top"]))["name"] == "spin"


def test_a_diff_shows_growth_in_red(folder):
    tperf("record", "-o", "old", "--", program(folder), "expression", 600, cwd=folder)
    record_two_modes(folder)
    frames = use_page(folder, "chain", "--diff", "old")["first"]
    grown, shrunk = (json.loads(f"[{find(frames, name)['color'][4:-1]}]") for name in ("chain", "expression"))
    assert grown[0] > grown[2] and shrunk[0] < shrunk[2]


def test_names_stay_text(folder):
    record_hostile_name(folder)
    assert any(frame["name"].startswith("</script><img") for frame in use_page(folder, "outer")["first"])
