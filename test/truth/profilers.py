"""Reads the profiles that runtimes take of themselves, as the truth that judge.py describes."""

import json
import re
from collections import Counter

from test.rigs import paths
from test.rigs.processes import run
from test.truth.judge import sum_by_part


def as_truth(stacks, figure, names):
    return {name: {figure: weight} for name, weight in sum_by_part(stacks, names).items()}


def by_go(*names):
    def read(folder, output):
        text = run(next(paths.GO.glob("pkg/tool/*/pprof")), "-traces", "-unit=ns", folder / "cpu.pprof").stdout
        stacks = Counter()
        for weight, frames in re.findall(r"^ *(\d+)ns +(.*?)^-----", text, re.MULTILINE | re.DOTALL):
            stacks[tuple(frames.split())] += int(weight)
        return as_truth(stacks, "cpu", ("", *names))
    return read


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
