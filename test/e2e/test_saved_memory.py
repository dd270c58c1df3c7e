"""The readers of runtimes alone, over the saved memory of a process that has ended. No sample is left to chance."""

import os

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run

COMPILES_OURS = "-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,ReadsInput*::*"
JAVA_TIERS = {"interpreted": ("interpreted", "-Xint"), "compiled": ("compiled", *COMPILES_OURS, "-XX:TieredStopAtLevel=1")}
READS_INPUT = paths.WORKLOADS / "reads_input.js"
NODE_TIERS = {"interpreted": ("interpreted", READS_INPUT), "baseline": ("compiled", "--always-sparkplug", READS_INPUT),
              "optimized": ("compiled", "--no-concurrent-recompilation", READS_INPUT, "warm")}


def replay(*command):
    """The stack that the program saw, and ours for each state of its memory."""
    result = run(paths.OUT / "replay_memory", *command, env={**os.environ, "PYTHONUTF8": "1"})
    stacks = {}
    for line in (result.stderr + result.stdout).splitlines():
        state, *frames = line.split("\t")
        stacks.setdefault(state, []).append(frames)
    return stacks["expected"][0], stacks


def in_tier(frames, tier):
    return [frame.replace(f" {tier} ", " ") for frame in frames if f" {tier} " in frame]


def is_part_of(frames, whole):
    rest = iter(whole)
    return all(frame in rest for frame in frames)


def check_saved_python(python):
    expected, stacks = replay(python, paths.WORKLOADS / "reads_input.py")
    whole, zeroed = stacks["whole"][0], stacks["zeroed"][0]
    assert len(expected) == 7 and in_tier(whole, "interpreted") == expected and whole[0] == "_start", whole
    for stack in stacks["missing"]:
        found = in_tier(stack, "interpreted")
        assert found == expected or (is_part_of(found, expected) and "[unread Python frames]" in stack), stack
    assert not in_tier(zeroed, "interpreted") and "[unread Python frames]" in zeroed, zeroed
    return f"without each of {len(stacks['missing'])} pages"


def check_saved_java(folder, java, tier, *flags):
    run("javac", "--release", 11, "-d", folder, paths.WORKLOADS / "ReadsInput.java")
    expected, stacks = replay(java, "-XX:-UsePerfData", "-XX:+UseSerialGC", "-Xmx16m", *flags, "-cp", folder, "ReadsInput")
    whole, zeroed = stacks["whole"][0], stacks["zeroed"][0]
    ours = [frame for frame in in_tier(whole, tier) if frame.startswith("ReadsInput")]
    assert len(expected) == 6 and ours == expected and "JavaMain" in whole, whole
    assert "[unread Java frames]" in zeroed and not any(".java:" in frame for frame in zeroed), zeroed


def check_saved_node(node, tier, *words):
    def ours(stack):
        return [frame for frame in stack if "reads_input.js:" in frame]

    def without_tiers(stack):
        return [frame.replace(" interpreted ", " ").replace(" compiled ", " ") for frame in ours(stack)
                if not frame.startswith("top-level")]

    expected, stacks = replay(node, *words)
    whole, zeroed = stacks["whole"][0], stacks["zeroed"][0]
    assert len(expected) == 7 and without_tiers(whole) == expected and whole[0] == "_start", (expected, whole)
    assert in_tier(ours(whole)[1:], tier) and not any(frame.startswith("[") for frame in whole), whole
    for stack in stacks["missing"]:
        found = without_tiers(stack)
        assert found == expected or (is_part_of(found, expected) and "[unread JavaScript frames]" in stack), stack
    assert not ours(zeroed) and "[unread JavaScript frames]" in zeroed, zeroed
    return f"without each of {len(stacks['missing'])} pages"


@suites("default", "asan")
def test_python(folder):
    return check_saved_python("/usr/bin/python3")


@each(**JAVA_TIERS)
def test_java(folder, *tier):
    check_saved_java(folder, "java", *tier)


@suites("asan", only=["optimized"])
@each(**NODE_TIERS)
def test_node(folder, *tier):
    return check_saved_node("node", *tier)
