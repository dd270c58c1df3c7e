"""Real programs in a JVM, against Flight Recorder in the same run, and against their bytecode."""

import re
import shutil
from collections import Counter, defaultdict

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import WAYS, Condition
from test.rigs.processes import run
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded

H2 = "/usr/share/java/h2.jar"
POINTS = 3
RECORDER = ("-XX:StartFlightRecording=filename=own.jfr,settings=none,"
            "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms")


def h2(folder):
    script = shutil.copy(paths.ROOT / "test/truth/programs/shop.sql", folder)
    return "org.h2.", "-cp", H2, "org.h2.tools.RunScript", "-url", "jdbc:h2:mem:shop", "-script", script


def javac(folder):
    body = "static int f{0}(List<String> all) {{ return all.stream().map(s -> s + {0}).mapToInt(String::length).sum(); }}\n"
    (folder / "Many.java").write_text(f"import java.util.*;\nclass Many {{\n{''.join(map(body.format, range(2500)))}}}")
    return "com.sun.tools.javac.", "com.sun.tools.javac.Main", "Many.java"


def is_java(frame):
    return bool(re.fullmatch(r"[\w$]+(\.[\w$]+)+\.[\w$<>]+", frame))


def is_hidden(frame):
    return "$$Lambda." in frame or frame.startswith("java.lang.invoke.")


def hottest_by_recorder(folder):
    text = run("jfr", "print", "--events", "jdk.ExecutionSample", "--stack-depth", 1, folder / "own.jfr").stdout
    return Counter(re.findall(r'sampledThread = "main".*\n.*\n *stackTrace = \[\n *([^(\n]+)\(', text))


def hottest_by_us(stacks):
    """Flight Recorder samples only a thread that runs Java's code, and passes over hidden methods."""
    counts = Counter()
    for stack, count in stacks.items():
        frames = [frame for frame in stack if not frame.endswith("_[k]") and not is_hidden(frame)]
        if is_java(frames[-1]) or frames[-1] == "[inlined code]":
            counts[frames[-1]] += count
    return counts


def calls_in_bytecode(classes):
    """The plain names of what each method calls."""
    calls, owner, method = defaultdict(set), None, None
    for line in run("javap", "-p", "-c", "-cp", H2, *classes).stdout.splitlines():
        if found := re.match(r"(?:\w+ )*(?:class|interface) ([\w.$]+)", line):
            owner = found[1]
        elif found := re.match(r"  (?=\S).*?(?:([\w.$]+)\(|\{\})", line):
            method = f"{owner}.{'<init>' if found[1] == owner else found[1] or '<clinit>'}"
        elif found := re.search(r'// (?:Interface)?Method (?:.*\.)?"?([\w$<>]+)"?:', line):
            calls[method].add(found[1])
    return calls


def impossible_calls(stacks, package):
    edges = {edge for stack in stacks for edge in zip(stack, stack[1:])
             if edge[0].startswith(package) and all(is_java(frame) and not is_hidden(frame) for frame in edge)}
    calls = calls_in_bytecode({caller.rpartition(".")[0] for caller, _ in edges})
    assert len(edges) > 300, edges
    return {(caller, callee) for caller, callee in edges if callee.rpartition(".")[2] not in calls[caller]}


@each(**{f"{program.__name__}-{way}-quiet": (program, way) for program in (h2, javac) for way in WAYS})
def test_row(folder, program, way):
    """The JVM gets no flag for exact records, so both profilers have them only through us."""
    package, *arguments = program(folder)
    run(*Condition(way, False).tperf(folder, "record"), "-F", 1000, "--", "java", "-XX:-UsePerfData", RECORDER, *arguments,
        cwd=folder)
    stacks = Counter({stack: count for stack, count in folded(folder / "tperf.pftrace", "--thread", "java").items()
                      if any(is_java(frame) or "Java" in frame and frame.startswith("[") for frame in stack)})
    marked = Counter({stack: count for stack, count in stacks.items()
                      if "JavaMain" not in stack or "[unread Java frames]" in stack})
    impossible = impossible_calls(stacks, package)
    assert not impossible, impossible
    check_enough(stacks.total() - marked.total(), 0.99 * stacks.total(), marked.most_common(5))
    sides = hottest_by_us(stacks), hottest_by_recorder(folder)
    check_enough(min(side.total() for side in sides), 1000)
    shares = {name: [100 * side[name] / side.total() for side in sides]
              for side in sides for name, _ in side.most_common(10)}
    points = max(abs(ours - true) for ours, true in shares.values())
    assert points <= POINTS, shares
    return f"{points:.1f} pt, {marked.total()} of {stacks.total()} marked"
