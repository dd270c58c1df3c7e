"""Asks the text and the page the same questions. page_answers.js asks the page.

An answer is a list of rows, and a row is the words that a person reads in it.
"""

import functools
import json
import re

from test.rigs import paths
from test.rigs.processes import run
from test.rigs.tperf import tperf
from test.ui import recipes

# For a real program, whose times vary: a range that leaves out the first and the last of its activity.
MIDDLE = object()

# The recipe, the question, and its choices, which are named as the flags of tperf report are.
CASES = {
    "functions": (recipes.phases, "functions", {}),
    "functions_by_total": (recipes.phases, "functions", {"sort": "total"}),
    "functions_in_a_range": (recipes.phases, "functions", {"from": 1.2, "to": 3.26}),
    "functions_of_a_thread": (recipes.phases, "functions", {"thread": "late", "from": 3}),
    "functions_of_a_process": (recipes.phases, "functions", {"pid": "helper"}),
    "functions_that_are_not_suppressed": (recipes.suppressed, "functions", {}),
    "functions_of_a_compiler": (recipes.a_compiler, "functions", {}),
    "functions_of_a_heap": (recipes.a_heap, "functions", {}),
    **{f"functions_of_python_with_{frames}_frames": (recipes.python, "functions", {"frames": frames})
       for frames in ("language", "all", "native")},
    "waits": (recipes.waits, "functions", {"sort": "total"}),
    "waits_in_a_range": (recipes.waits, "functions", MIDDLE),
    "the_wall_clock_in_a_range": (recipes.the_wall_clock, "functions", MIDDLE),
    "rotated_files_in_a_range": (recipes.rotated, "functions", MIDDLE),
    "threads_that_rename_themselves": (recipes.rotated, "threads", MIDDLE),
    "calls_of_a_folded_function": (recipes.two_interpreters, "calls", {"function": "take_gil"}),
    "calls_that_recurse": (recipes.phases, "calls", {"function": "walk"}),
    "calls_that_recurse_through_another": (recipes.phases, "calls", {"function": "visit", "to": 1.99}),
    "calls_of_a_program": (recipes.two_modes, "calls", {"function": "recurse"}),
    "calls_of_a_compiler": (recipes.a_compiler, "calls", {"function": "malloc"}),
    "calls_in_a_diff": (recipes.a_longer_run, "calls", {"function": "group_120"}),
    "lines": (recipes.with_source, "lines", {"function": "spin"}),
    "lines_that_recurse": (recipes.with_source, "lines", {"function": "recurse"}),
    "the_graph": (recipes.phases, "graph", {"from": 1.9, "to": 2.6}),
    "the_inverted_graph": (recipes.phases, "inverted", {"from": 1.9, "to": 2.6}),
    "threads_in_a_range": (recipes.phases, "threads", {"from": 1.2, "to": 3.26}),
    "a_moment": (recipes.phases, "moment", {"from": 3.2, "to": 3.22}),
    **{f"changes_{recipe}_by_{sort}": (getattr(recipes, recipe), "changes", {"sort": sort}) for sort in ("self", "total")
       for recipe in ("same_work", "equal_lengths", "a_longer_run", "crowded_out", "ambiguous", "a_diff")},
    "changes_of_a_thread": (recipes.unlike_threads, "changes", {"thread": "busier"}),
    "changes_of_a_process": (recipes.unlike_threads, "changes", {"pid": "tool"}),
}

FIGURE = r"[\d.]+% +[\d.]+(?: (?:m?s|[KMG]iB|B)\b)?"
ROW = rf"^ *((?:[-+][\d.]+(?: \w+)? +)?(?:{FIGURE} +)+)(.*)$"


@functools.cache
def case_named(name):
    recipe, question, choices = CASES[name]
    if choices is MIDDLE:
        page, arguments = recipes.made_by(recipe)
        timeline = tperf("report", "--timeline", "-n", 30, *arguments, cwd=page.parent).stdout
        rows = re.findall(r"^ +([\d.]+)s +([\d.]+)s +\d", timeline, re.MULTILINE)
        choices = {"from": rows[len(rows) // 4][0], "to": rows[-1 - len(rows) // 4][1]}
    return recipe, question, choices


def words_of(figures, name):
    """The page has a module without brackets, and the text has none for a marker or for code with no name."""
    name, _, mark = name.partition("  ~")
    return [" ".join(figures.split()), name.partition("  (")[0].strip(), f"~{mark}" if mark else ""]


def rows_of(text):
    return [words_of(*found) for found in re.findall(ROW, text, re.MULTILINE)]


def calls_in(text):
    """The page adds a diff's verdicts, and this table of the text has none."""
    return [rows_of(table) for table in text.split("\n\n")[1:]]


def tree_in(text):
    return sorted([len(indent) + 1, share, name] for share, indent, name in
                  re.findall(rf"^ *([\d.]+)% +\S+ m?s(?: +{FIGURE})?  ( *)(\w+)", text, re.MULTILINE))


def answer_of_text(recipe, question, choices):
    page, arguments = recipes.made_by(recipe)
    given = [word for word in arguments if word != "--source"]
    flags = [word for flag, value in choices.items() if flag != "function"
             for word in (f"--{flag}", f"{value}s" if flag in ("from", "to") else value)]

    def ask(*more, verb="report"):
        return tperf(verb, *more, *flags, *given, cwd=page.parent).stdout

    if question in ("functions", "changes"):
        # With no limit at all, a heap's table would also have what a runtime keeps for itself.
        text = ask("-n", 10**6 if recipe is recipes.a_heap else 0, "--sort", "self")
        headline = [line for line in text.partition("\n\n")[0].splitlines() if not line.strip().startswith("Recorded")]
        return {"headline": headline, "rows": rows_of(text)}
    if question == "calls":
        return calls_in(ask("-n", 0, "--function", choices["function"]))
    if question == "lines":
        source = ask(choices["function"], verb="annotate").partition("Address")[0]
        own = {name.rpartition(":")[2]: " ".join(figures.split()[1:3])
               for figures, name, _ in rows_of(ask("-n", 0, "--lines", "--function", choices["function"]))}
        totals = re.findall(r"^ *(?:\S+% +)?(\S+%) +(\d+)  ", source, re.MULTILINE)
        return [[own[line], total, line] for total, line in totals]
    if question in ("graph", "inverted"):
        return tree_in(ask("--min-percent", 0, "--tree" if question == "graph" else "--callers"))
    if question == "threads":
        return sorted([figures.split()[0], name.removesuffix(" (main)")] for figures, name,
                      _ in rows_of(ask("--by", "thread")))
    found = re.search(r"^ +[\d.]+s +[\d.]+s +(\S+ m?s) +#* +([\d.]+%)  (\S+)", ask("--timeline", "-n", 1), re.MULTILINE)
    return list(found.groups())


@functools.cache
def answers_of_page(browser):
    questions = {name: {"page": str(recipes.made_by(recipe)[0]), "question": question, "choices": choices}
                 for name, (recipe, question, choices) in zip(CASES, map(case_named, CASES))}
    script = paths.ROOT / "test/ui/page_answers.js"
    return json.loads(run("node", script, browser, json.dumps(questions), timeout=600).stdout)


def check_table(page, text):
    """The page starts with its first 200 rows. Those with the same figures may come in any order."""
    assert text and all(row in text for row in page), [row for row in page if row not in text]
    assert [row[0] for row in page] == [row[0] for row in text[:200]], (page, text)


def check(name, browser):
    recipe, question, choices = case_named(name)
    page, text = answers_of_page(browser)[name], answer_of_text(recipe, question, choices)
    assert "error" not in page, page["error"]
    page = page["answer"]
    if question in ("graph", "inverted", "threads"):
        page.sort()
    if question not in ("functions", "changes"):
        assert page == text and text, (page, text)
        return
    if question == "changes":
        assert all(line in page["comparison"] for line in text["headline"][2:]) and text["headline"][2:], (page, text)
    else:
        weights = re.findall(r"[\d.]+ (?:m?s|\w*B)\b", " ".join(text["headline"]))
        assert weights and all(weight in page["shown"] for weight in weights), (page["shown"], text["headline"])
    # Where a row has no weight in the measure that orders the table, the text leaves it out or has it anywhere.
    weightless = r"\S+ \S+ 0.0% 0.0 ms 0.0% 0.0 ms$" if question == "changes" else "0.0% 0 B"
    check_table(*([row for row in side["rows"] if not re.match(weightless, row[0])] for side in (page, text)))
