"""Runs on both sides of a diff, the gate, and the formats json and markdown."""

import json
import re

from test.e2e.test_ranges import MS, part
from test.rigs.cases import each, suites
from test.rigs.tperf import record, tperf
from test.rigs.workloads import program

# A typical run is the mean without the highest, which for the first is exactly 1.
QUIET, NOISY = (1, 1.01, 0.99, 1.02, 1), (1, 1.3, 0.7, 1.15, 0.85)


def write_runs(folder, name, amounts, factors=QUIET, event=b"cpu-clock"):
    """Each function gets its milliseconds, times the run's factor, in samples of 1 ms."""
    paths = [folder / f"{name}{i}.pftrace" for i in range(len(factors))]
    for i, (path, factor) in enumerate(zip(paths, factors)):
        names = [function for function, amount in amounts.items() for _ in range(round(amount * factor))]
        start = 10000 * (i + 1)
        path.write_bytes(part(start, start + 9000, [(function, start + 1 + j, 1) for j, function in enumerate(names)],
                              event))
    return paths


def gate(old, new, *flags, status):
    result = tperf("diff", "--fail-above", "5%", "-f", "json", *flags, "--old", *old, "--new", *new, status=status)
    return json.loads(result.stdout)


BASE = {"parse": 1200, "render": 600, "log": 200}


@suites("default")
@each(same=({}, 0), faster=({"render": 300}, 0), under_the_limit=({"render": 680}, 0), slower=({"render": 800}, 3),
      new_function=({"audit": 200}, 3), moved=({"render": 900, "parse": 900}, 0))
def test_the_total_is_judged(folder, change, status):
    answer = gate(write_runs(folder, "old", BASE), write_runs(folder, "new", {**BASE, **change}), status=status)
    growth = {name: amount - BASE.get(name, 0) for name, amount in change.items()}
    assert answer["gate"]["verdict"] == {0: "pass", 3: "fail"}[status] and answer["old"]["runs"] == 5
    assert abs(answer["gate"]["change_percent"] - sum(growth.values()) / 20) < 0.1, answer["gate"]
    for key, sign in ("regressions", 1), ("improvements", -1):
        assert {row["function"]: round(row["growth"] / MS) for row in answer[key]} == \
            {name: amount for name, amount in growth.items() if amount * sign > 0}, answer


@suites("default")
def test_regressions_are_ranked_by_their_growth(folder):
    answer = gate(write_runs(folder, "old", BASE), write_runs(folder, "new", {"parse": 1400, "render": 900, "log": 440}),
                  status=3)
    assert [row["function"] for row in answer["regressions"]] == ["render", "log", "parse"]


@suites("default")
def test_one_function_can_be_watched(folder):
    old, new = write_runs(folder, "old", BASE), write_runs(folder, "new", {"parse": 1000, "render": 800, "log": 200})
    assert gate(old, new, "--function", "render", status=3)["gate"]["new"] == 800 * MS
    assert gate(old, new, "--function", "parse", status=0)["gate"]["function"] == "parse"
    assert "did you mean" in tperf("diff", "--fail-above", "5%", "--function", "rendr", "--old", *old, "--new", *new,
                                   status=1).stderr.lower()


@suites("default")
@each(one_run=((1,), "few"), noisy=(NOISY, "noisy"))
def test_runs_that_cannot_tell_ask_for_more(folder, factors, word):
    old, new = write_runs(folder, "old", BASE, factors), write_runs(folder, "new", {**BASE, "render": 760}, factors)
    needed = gate(old, new, status=4)["gate"]["runs_needed"]
    text = tperf("diff", "--fail-above", "5%", "--old", *old, "--new", *new, status=4).stdout
    assert needed > len(factors) and f"too {word} to tell; give {needed} runs a side" in text, text


@suites("default")
def test_sides_may_have_unlike_counts_of_runs_or_be_folders(folder):
    for name, factors in ("old", QUIET * 2), ("new", QUIET):
        (folder / name).mkdir()
        write_runs(folder / name, "run", BASE, factors)
    (folder / "old/notes.txt").write_text("Built by job 17\n")
    answer = gate([folder / "old"], [folder / "new"], status=0)
    assert [(answer[side]["runs"], answer[side]["total"]) for side in ("old", "new")] == [(10, 2000 * MS), (5, 2000 * MS)]
    lines = tperf("diff", "-f", "folded", "--old", folder / "old", "--new", folder / "new").stdout.splitlines()
    sums = {name: 2 * sum(round(amount * factor) for factor in QUIET) for name, amount in BASE.items()}
    assert sorted(lines) == sorted(f"{name} {total} {total}" for name, total in sums.items())


@suites("default")
def test_a_rotations_files_are_one_run(folder):
    for side in "old", "new":
        for path in write_runs(folder, side, BASE):
            path.rename(folder / f"{side}.00000{path.stem[-1]}.pftrace")
    assert gate(sorted(folder.glob("old.*")), sorted(folder.glob("new.*")), status=4)["old"]["runs"] == 1


@suites("default")
def test_an_empty_recording_does_not_pass(folder):
    result = tperf("diff", "--fail-above", "5%", "--old", *write_runs(folder, "old", BASE), "--new",
                   *write_runs(folder, "new", {}), status=1)
    assert "no samples for the gate" in result.stderr


@each(waits=(("record", "--off-cpu"), "sleep $0"), wall=(("record", "--wall"), "sleep $0"),
      heap=(("heap", "--peak", "-i", 1), "exec /usr/bin/python3 -Sc 'kept = bytearray(int($0 * 4e8))'"))
def test_waits_and_heaps_are_judged(folder, command, script):
    def runs(name, amount):
        for i in range(3):
            tperf(*command, "-q", "-o", folder / f"{name}{i}", "--", "sh", "-c", script.replace("$0", str(amount)))
        return sorted(folder.glob(f"{name}?"))

    old, new = runs("old", 0.1), runs("new", 0.2)
    assert 80 < gate(old, new, status=3)["gate"]["change_percent"] < 110
    assert gate(new, old, status=0)["improvements"]


@suites("default")
def test_json_has_the_figures_of_the_text(folder):
    trace = record(folder, program(folder), "chain", 200, flags=("--label", "job=a\"b"))
    tperf("report", trace.path, "-o", folder / "out.json")
    answer = json.loads((folder / "out.json").read_text())
    rows = {row["function"]: row for row in answer["functions"]}
    assert (answer["version"], answer["event"], answer["unit"]) == (1, "cpu-clock", "nanoseconds")
    assert answer["profile"]["samples"] == sum(trace.stacks.values()) and answer["profile"]["labels"]["job"] == ['a"b']
    assert sum(row["self"] for row in answer["functions"]) == answer["profile"]["total"]
    share = 100 * rows["spin"]["self"] / answer["profile"]["total"]
    assert re.search(rf"^ *{share:.1f}% .* spin  \(known\)", tperf("report", "--sort", "self", trace.path).stdout, re.M)
    grouped = json.loads(tperf("report", "-f", "json", "--group", "thread", "-n", 1, trace.path).stdout)["functions"]
    assert {"function": "spin", "group": ["known", "known"]}.items() <= grouped[0].items()


@suites("default")
def test_names_stay_text_in_markdown_and_json(folder):
    name = "a|b `c` <img src=x> @all \\| \x1b[0m"
    old, new = write_runs(folder, "old", BASE), write_runs(folder, "new", {**BASE, name: 500})
    assert gate(old, new, status=3)["regressions"][0]["full_name"] == name
    result = tperf("diff", "--fail-above", "5", "-o", folder / "out.md", "--old", *old, "--new", *new, status=3)
    text = (folder / "out.md").read_text()
    assert "| `` a\\|b `c` <img src=x> @all \\x5c\\| \\x1b[0m `` | `app` | 0.0 ms | 500 ms | +500 ms ±" in text, text
    assert text.startswith("**Failed: the total changed by +25.0%") and "Failed" in result.stderr


@suites("default")
def test_an_unknown_extension_is_refused(folder):
    trace, *_ = write_runs(folder, "run", BASE, (1,))
    for name in "out.svg", "out.csv":
        assert "choose with -f" in tperf("report", trace, "-o", folder / name, status=2).stderr
        assert not (folder / name).exists()
    for flags in ("-o", "out.txt"), ("-o", "out"), ("-o", "v1.2"), ("-f", "text", "-o", "out.svg"):
        tperf("report", trace, *flags, cwd=folder)
        assert (folder / flags[-1]).read_text().startswith("2000 samples")


@suites("default")
@each(alone=(("report", "--fail-above", "5%"), "--old"), fraction=(("diff", "--fail-above", "0.05", "a", "b"), "5%"),
      no_old=(("diff", "--new", "a"), "--old"), folded=(("diff", "--fail-above", "5%", "-f", "folded", "a", "b"), "-f text"),
      stray=(("diff", "c", "--old", "a", "--new", "b"), "neither side"))
def test_mistakes_are_named(folder, words, remedy):
    assert remedy in tperf(*words, status=2).stderr
