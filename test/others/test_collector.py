"""What `tperf push` delivers, as the OpenTelemetry Collector's own receiver decodes it."""

import json
import re
import socket
import time
from collections import Counter

from test.e2e.test_push import following, wait_for_state
from test.e2e.test_ranges import part
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run, running, wait_until
from test.rigs.receivers import collector
from test.rigs.service import free_port
from test.rigs.tperf import folded, record, tperf
from test.rigs.wire import field
from test.rigs.workloads import compile_go, program, python_command


def pushed(folder, *words, **options):
    with collector(folder) as server:
        tperf("push", "--to", server.url, *words, **options)
        return server.profiles()


def stacks_of(profiles, kind):
    stacks = Counter()
    for sample in (sample for profile in profiles if profile["type"] == kind for sample in profile["samples"]):
        stacks[tuple(frame["function"].replace(";", ":") for frame in reversed(sample["frames"]))] += sum(sample["values"])
    return stacks


def frames_of(profiles):
    return [frame for profile in profiles for sample in profile["samples"] for frame in sample["frames"]]


def test_cpu_time_arrives_with_names_lines_and_its_resource(folder):
    before, binary = time.time_ns(), program(folder, "-g")
    trace = record(folder, "sh", "-c", f"{binary} inlines 300; {binary} kernel 100", flags=("-k", "--label", "env=prod"))
    profiles = pushed(folder, trace.path, "--label", "zone=a",
                      env={"OTEL_RESOURCE_ATTRIBUTES": "zone=b,team=a%2Cb", "OTEL_SERVICE_NAME": "shop"})
    assert stacks_of(profiles, "samples/count") == folded(trace.path)
    total = json.loads(tperf("report", "-f", "json", trace.path).stdout)["profile"]["total"]
    assert abs(sum(folded(trace.path).values()) * profiles[0]["period"] / total - 1) < 0.03
    profile = max(profiles, key=lambda each: sum(sample["values"][0] for sample in each["samples"]))
    assert {"service.name": "shop", "host.name": socket.gethostname(), "env": "prod", "zone": "a", "team": "a,b",
            "process.executable.name": "known",
            "process.executable.path": str(binary)}.items() <= profile["resource"].items()
    assert profile["samples"][0]["attributes"] == {"thread.name": "known", "thread.id": profile["resource"]["process.pid"]}
    assert (profile["period_type"], profile["scope"]) == ("cpu/nanoseconds", "tperf") and \
        len({p["id"] for p in profiles}) > 1
    assert before < profile["time"] < profile["time"] + profile["duration"] < time.time_ns()
    build_id = re.findall(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[0]
    own = {(frame["function"], frame["line"], frame["build_id"]) for frame in frames_of(profiles)
           if frame["file"].endswith("known.c")}
    lines = set(re.findall(r"(\w+)  \S*known\.c:(\d+)", tperf("report", "-f", "folded", "--lines", trace.path).stdout))
    assert own == {(function, int(line), build_id) for function, line in lines} != set()
    assert {frame["type"] for frame in frames_of(profiles)} == {"native", "kernel"}


@each(off_cpu=(("record", "--off-cpu"), {"off_cpu/nanoseconds": ()}), wall=(("record", "--wall"), {"wall/nanoseconds": ()}),
      heap=(("heap",), {"inuse_space/bytes": (), "alloc_objects/count": ("-e", "alloc_objects")}),
      faults=(("record", "-e", "page-faults", "--period", 5), {"page-faults/count": ("--weight", "event")}))
def test_each_kind_has_the_weights_of_the_report(folder, command, kinds):
    tperf(*command, "-q", "-o", folder / "trace", "--", "/usr/bin/python3", "-c", "import time; time.sleep(0.1)")
    profiles = pushed(folder, folder / "trace")
    for kind, flags in kinds.items():
        assert +stacks_of(profiles, kind) == folded(folder / "trace", *flags) != {}, kind


@each(cpython=("cpython", lambda folder: python_command(0.3)),
      v8js=("v8js", lambda folder: ("node", paths.WORKLOADS / "hot.js")),
      jvm=("jvm", lambda folder: ("java", paths.WORKLOADS / "Hot.java")),
      go=("go", lambda folder: (compile_go(folder / "hot", source="hot.go"),)))
def test_frames_have_their_languages_type(folder, name, command):
    tperf("record", "-q", "-t", "1s", "-o", folder / "trace", "--", *command(folder), status=None)
    frames = frames_of(pushed(folder, folder / "trace"))
    of_language = {frame["type"] for frame in frames if re.search(r"\.(py|js|java|go)$|^node:", frame["file"])}
    assert of_language == {name} and {frame["type"] for frame in frames} <= {name, "native"}, \
        [frame for frame in frames if frame["type"] not in (name, "native")][:5]


def test_each_container_and_unit_is_a_service(folder):
    identity = b"0123456789ab" + b"c" * 52
    for number, fields in enumerate((field(2001, identity), field(2002, b"nginx.service"), field(2002, b"session-3.scope"))):
        names = field(1, field(2, field(1, field(1, 9) + field(3, b"/bin/app") + fields)))
        (folder / f"{number}.pftrace").write_bytes(names + part(1000, 2000, [("work", 1500, 1)]))
    resources = [profile["resource"] for profile in pushed(folder, folder)]
    assert [resource["service.name"] for resource in resources] == ["0123456789ab", "nginx", "app"]
    assert resources[0]["container.id"] == identity.decode()


def test_a_large_profile_fits_pyroscopes_limits(folder):
    lines = [f"main;f{i % 200};g{i} {i + 1}" for i in range(40000)] + [";".join(f"d{i}" for i in range(1500)) + " 7"]
    (folder / "large").write_text("\n".join(lines))
    profiles = pushed(folder, folder / "large")
    expected = folded(folder / "large")
    expected[("[truncated]", *(f"d{i}" for i in range(501, 1500)))] = expected.pop(tuple(f"d{i}" for i in range(1500)))
    assert stacks_of(profiles, "samples/count") == expected and max(len(profile["samples"]) for profile in profiles) <= 16000


def test_a_rotating_recording_arrives_whole_through_an_outage_and_a_restart(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with running(paths.OUT / "tperf", "record", "--rotate", "300ms", "-o", "machine", "--", program(folder, "-g"),
                 "chain", 5000,
                 cwd=folder) as recorder:
        with following(folder, url), collector(folder, port) as server:
            wait_until(lambda: len(server.profiles()) > 1)
        with following(folder, url):
            wait_until(lambda: "Trying again" in (folder / "log").read_text())
            with collector(folder, port):
                assert recorder.wait() == 0
                traces = sorted(folder.glob("machine.*"))
                wait_for_state(folder, len(traces))
    profiles = {profile["id"]: profile for profile in server.profiles()}
    assert stacks_of(profiles.values(), "samples/count") == folded(traces[0], *traces[1:]) and len(traces) > 10
    assert len(server.profiles()) <= len(profiles) + 1 and "cut" not in (folder / "log").read_text()
