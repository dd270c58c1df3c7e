"""tperf symbolize, open, doctor and list, and the script that installs packages for the build."""

import fcntl
import os
import re
import subprocess
import urllib.error
import urllib.request

from test.e2e.test_config import WITH_TRACEFS, WITHOUT_TRACEFS
from test.e2e.test_names import INLINED, build_id, split_off
from test.e2e.test_service import free_port
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, wait_until
from test.rigs.rights import paranoia, with_perf_events
from test.rigs.service import Service
from test.rigs.tperf import as_nobody, folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import program

TPERF = paths.OUT / "tperf"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def status_of(url):
    try:
        return LOOPBACK.open(url).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


@suites("default", "asan")
def test_symbolize_from_a_folder_after_the_binary_has_gone(folder):
    split_off(program(folder, "-g"), f"{folder}/symbols/.build-id/{{id}}.debug")
    trace = record(folder, "./known", "inlines", 200)
    assert not trace.count("spin")
    (folder / "known").unlink()
    assert "/known have no name" in tperf("symbolize", trace.path).stderr
    tperf("symbolize", "--symbol-dir", folder / "symbols", trace.path)
    named = Trace(trace.path)
    named.check(*INLINED)
    assert named.samples == trace.samples and folded(trace.path).most_common(1)[0][0][-5:] == INLINED
    before = trace.path.read_bytes()
    assert "for 0 addresses" in tperf("symbolize", "--symbol-dir", folder / "symbols", trace.path).stderr
    assert trace.path.read_bytes() == before and trace.path.stat().st_mode & 0o777 == 0o600


def test_only_symbolize_fetches_from_debuginfod(folder):
    identity, port = build_id(program(folder, "-g")), free_port()
    split_off(folder / "known", folder / "served/known.debug")
    environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": f"{folder}/cache"}
    with running("debuginfod", "-p", port, "-d", ":memory:", "-F", folder / "served"):
        wait_until(lambda: status_of(f"http://127.0.0.1:{port}/buildid/{identity}/debuginfo") == 200)
        trace = record(folder, "./known", "inlines", 200, env=environment)
        assert not trace.count("spin")
        tperf("symbolize", trace.path, "-o", folder / "named", env=environment)
    Trace(folder / "named").check(*INLINED)


@suites("default")
def test_symbolize_keeps_a_damaged_trace(folder):
    path = record(folder, program(folder), "chain", 100).path
    data = path.read_bytes()
    path.write_bytes(data + b"\xff" * 50 + data)
    assert "give -o" in tperf("symbolize", path, status=1).stderr and path.stat().st_size == 2 * len(data) + 50


@suites("default")
def test_open_serves_that_file_once(folder):
    path = record(folder, program(folder), "chain", 100, name="a trace").path
    (folder / "browser").write_text(f'#!/bin/sh\necho "$1" >{folder}/opened\n')
    (folder / "browser").chmod(0o755)
    with running(TPERF, "open", "--port", 0, path, stdout=subprocess.PIPE, text=True,
                 env={"BROWSER": folder / "browser"}) as server:
        address = server.stdout.readline()
        wait_until(lambda: (folder / "opened").exists() and (folder / "opened").read_text() == address)
        url, base = re.fullmatch(r"https://ui\.perfetto\.dev/#!/\?url=((http://127\.0\.0\.1:\d+)/.*)\n", address).groups()
        assert [status_of(other) for other in (f"{base}/a_trace.pftrace", f"{url}/../known", base)] == [404] * 3
        reply = LOOPBACK.open(url)
        assert reply.read() == path.read_bytes() and server.wait(10) == 0
        assert reply.headers["Access-Control-Allow-Origin"] == "https://ui.perfetto.dev"


@suites("default")
def test_open_over_ssh(folder):
    with running(TPERF, "open", "--port", 0, record(folder, "true").path, stdout=subprocess.PIPE,
                 stderr=subprocess.STDOUT, text=True, env={"SSH_CONNECTION": "1", "BROWSER": "false"}) as server:
        assert "another machine" in server.stdout.readline() and "ssh -N -L" in server.stdout.readline()
    assert "No such file" in tperf("open", folder / "absent", status=1).stderr


def test_doctor(folder):
    with Service(folder).start() as service:
        text = run(*WITH_TRACEFS, TPERF, "doctor", env=service.env).stdout
    assert all(re.search(f"^ok +{subject}", text, re.MULTILINE) for subject in ("permissions", "tracefs", "service"))
    text = run(*WITHOUT_TRACEFS, *as_nobody(folder), "doctor",
               env={**os.environ, "PERFETTO_PRODUCER_SOCK_NAME": f"{folder}/absent"}).stdout
    assert "$ sudo mount -t tracefs" in text and "systemctl start traced" in text, text
    assert ("sudo sysctl kernel.perf_event_paranoid=" in text) == (paranoia() > 0), text


def test_every_listed_counter_records(folder):
    for command in (*WITH_TRACEFS, TPERF), with_perf_events(folder):
        kinds = dict(line.split() for line in run(*command, "list").stdout.splitlines())
        assert kinds["cpu-clock"] == "software" and ("sched:sched_switch" in kinds) == (TPERF in command)
        for name in (name for name, kind in kinds.items() if kind != "tracepoint"):
            run(*command, "record", "-e", name, "-o", "/dev/null", "--", "true")
    assert tperf("list", "*-clock").stdout.split()[::2] == ["cpu-clock", "task-clock"]


def private_apt(folder):
    """The environment for an apt that has no sources, and all its state and locks in the folder."""
    for name in "etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "dpkg":
        (folder / name).mkdir(parents=True)
    for name in "dpkg/status", "etc/apt/sources.list":
        (folder / name).touch()
    (folder / "apt.conf").write_text(f'Dir "{folder}/"; Dir::State::status "{folder}/dpkg/status";')
    return {**os.environ, "APT_CONFIG": str(folder / "apt.conf")}


@each(lists=("var/lib/apt/lists/lock", "update"), dpkg=("dpkg/lock-frontend", "install"))
def test_the_build_waits_for_another_apt(folder, lock_name, action):
    script, environment = paths.ROOT / "tools/apt-get", private_apt(folder)
    with open(folder / lock_name, "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        with running(script, action, env=environment, stderr=subprocess.PIPE, text=True) as process:
            assert "Waiting for another apt" in process.stderr.readline() and process.poll() is None
            fcntl.lockf(lock, fcntl.LOCK_UN)
            assert process.wait(30) == 0
    assert "Unable to locate" in run(script, "install", "absent", env=environment, status=100).stderr
