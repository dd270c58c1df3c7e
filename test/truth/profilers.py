"""Reads the profiles that runtimes take of themselves, as the truth that judge.py describes."""

import json
import re
from collections import Counter

from test.rigs import paths
from test.rigs.processes import run
from test.rigs.tperf import folded
from test.rigs.trace import is_marker
from test.truth.judge import sum_by_part


def as_truth(stacks, figure, names):
    return {name: {figure: weight} for name, weight in sum_by_part(stacks, names).items()}


def stacks_by_go(folder, output):
    """The innermost function comes first."""
    text = run(next(paths.GO.glob("pkg/tool/*/pprof")), "-traces", "-unit=ns", folder / "cpu.pprof").stdout
    stacks = Counter()
    for weight, frames in re.findall(r"^ *(\d+)ns +(.*?)^-----", text, re.MULTILINE | re.DOTALL):
        stacks[tuple(frames.split())] += int(weight)
    return stacks


def by_go(*names):
    return lambda folder, output: as_truth(stacks_by_go(folder, output), "cpu", ("", *names))


def check_hottest_in_go(trace, true_stacks):
    """The ten hottest functions by their own time are within 3 points, and 99% of our stacks are whole."""
    ours, true = Counter(), Counter()
    stacks = folded(trace.path, "--weight", "event")
    for side, weights, innermost in (ours, stacks, -1), (true, true_stacks, 0):
        for stack, weight in weights.items():
            side[stack[innermost]] += 100 * weight / weights.total()
    points = max(abs(ours[name] - share) for name, share in true.most_common(10))
    assert points <= 3, [(name, round(ours[name], 1), round(share, 1)) for name, share in true.most_common(10)]
    marked = Counter({stack: weight for stack, weight in stacks.items()
                      if is_marker(stack[0]) or "[unknown caller]" in stack})
    assert marked.total() <= 0.01 * stacks.total(), trace.describe(marked)
    return f"{points:.1f} pt, {marked.total() / stacks.total():.2%} marked"


def by_node(*names):
    """V8 samples by the wall clock."""
    def read(folder, output):
        profile = json.loads(next(folder.glob("*.cpuprofile")).read_text())
        above, stack_of, stacks = {}, {}, Counter()
        for node in profile["nodes"]:  # A parent comes before its children.
            stack_of[node["id"]] = *above.get(node["id"], ()), node["callFrame"]["functionName"]
            above.update(dict.fromkeys(node.get("children", ()), stack_of[node["id"]]))
        for node, microseconds in zip(profile["samples"], profile["timeDeltas"]):
            stacks[stack_of[node]] += 1000 * microseconds
        return as_truth(stacks, "wall", names)
    return read
