"""How `tperf push` meets a server's faults. test/others has what arrives at the real Collector."""

import contextlib
import fcntl
import os
import re
import subprocess
import time

from test.e2e.test_ranges import part
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, wait_until
from test.rigs.receivers import Reply, mock
from test.rigs.service import free_port
from test.rigs.tperf import record, tperf
from test.rigs.wire import field

SECRET = "s3cr3t-t0ken"
WITH_SECRET = {**os.environ, "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{SECRET}, X-Scope-OrgID = shop"}


def write_trace(folder, number=1, functions=1, started=None):
    path, start = folder / f"machine.{number:06}.pftrace", 1000 * (started or number)
    path.write_bytes(part(start, start + 900, [(f"file{started or number}_{i}_", start + 1, 1) for i in range(functions)]))
    return path


def functions_in(requests):
    return [name.decode() for request in requests for name in re.findall(rb"file\d+_\d+", request.body)]


@suites("default", "asan")
@each(busy=(Reply(429, headers={"Retry-After": "1"}), 1), away=(Reply(503), 0.3),
      hanging_up=(None, 0.3))
def test_a_passing_fault_is_waited_out(folder, reply, least_seconds):
    with mock(lambda requests: reply if len(requests) == 1 else Reply()) as server:
        started = time.monotonic()
        tperf("push", "--to", server.url, write_trace(folder))
    first, second = server.requests
    assert first == second and first.path == "/v1development/profiles" and time.monotonic() - started >= least_seconds


@suites("default")
@each(bad=(Reply(400, field(1, 3) + field(2, b"too old")), "400 .too old."),
      broken=(Reply(500, b"disk full"), "500 .disk full."),
      unknown=(Reply(404), "pipeline for profiles"), a_page=(Reply(200, b"<p>", {"Content-Type": "text/html"}), "web page"),
      partly=(Reply(200, field(1, field(1, 2) + field(2, b"no tenant"))), "rejected 2 .*no tenant"),
      echo=(Reply(401, f"no such token: {SECRET}\x1b".encode()), r"token: \*+\\x1b.; check OTEL_EXPORTER_OTLP_HEADERS"))
def test_a_lasting_fault_is_told_and_not_tried_again(folder, reply, message):
    with mock(lambda requests: reply) as server:
        log = tperf("push", "--to", server.url.replace("//", f"//me:{SECRET}@"), write_trace(folder), status=1,
                    env=WITH_SECRET).stderr
    assert len(server.requests) == 1 and re.search(message, log) and SECRET not in log, log


@suites("default")
def test_a_redirect_is_not_followed(folder):
    with mock() as other, mock(lambda requests: Reply(307, headers={"Location": other.url})) as server:
        assert "no redirect" in tperf("push", "--to", server.url, write_trace(folder), status=1, env=WITH_SECRET).stderr
    assert not other.requests and {"Authorization": f"Bearer {SECRET}", "X-Scope-OrgID": "shop"}.items() <= \
        server.requests[0].headers.items()


@suites("default")
def test_a_server_that_stays_away_is_given_up(folder):
    log = tperf("push", "--to", f"http://127.0.0.1:{free_port()}", "--retry-for", "0.6", write_trace(folder),
                status=1).stderr
    assert "Trying again" in log and "check the address" in log, log


@suites("default", "asan")
def test_a_request_that_is_too_large_is_split(folder):
    with mock(lambda requests: Reply(413 if len(requests[-1].body) > 9000 else 200)) as server:
        tperf("push", "--to", server.url, write_trace(folder, functions=1000))
    assert sorted(functions_in(request for request in server.requests if len(request.body) <= 9000)) == \
        sorted(f"file1_{i}" for i in range(1000))


@suites("default")
@each(base=({"ENDPOINT": "URL/otlp/"}, "/otlp/v1development/profiles"),
      own=({"ENDPOINT": "URL/a", "PROFILES_ENDPOINT": "URL/b", "COMPRESSION": "none"}, "/b"))
def test_the_variables_give_the_address(folder, variables, path):
    with mock() as server:
        tperf("push", write_trace(folder),
              env={f"OTEL_EXPORTER_OTLP_{name}": value.replace("URL", server.url) for name, value in variables.items()})
    request, = server.requests
    assert request.path == path and ("Content-Encoding" in request.headers) != ("COMPRESSION" in variables)


@suites("default")
@each(no_server=({}, "--to URL"), no_scheme=({"ENDPOINT": "localhost:4318"}, "http://"),
      grpc=({"ENDPOINT": "http://127.0.0.1:1", "PROTOCOL": "grpc"}, "4318"),
      no_key=({"ENDPOINT": "http://127.0.0.1:1", "HEADERS": SECRET}, "item 1"),
      two_lines=({"ENDPOINT": "http://127.0.0.1:1", "HEADERS": f"a={SECRET}%0Ab"}, "line break"))
def test_a_wrong_variable_is_named(folder, variables, remedy):
    log = tperf("push", status=2, env={f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}).stderr
    assert remedy in log and SECRET not in log, log


def test_certificates_are_checked(folder):
    def certificate(name, address):
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
            f"/CN={name}",
            "-addext", f"subjectAltName=IP:{address}", "-keyout", folder / name, "-out", folder / name)
        return folder / name

    for path, is_trusted in (certificate("right", "127.0.0.1"), True), (certificate("wrong", "127.0.0.2"), False):
        with mock(certificate=path) as server:
            words = "push", "--to", server.url, write_trace(folder)
            assert "OTEL_EXPORTER_OTLP_CERTIFICATE" in tperf(*words, status=1).stderr and not server.requests
            tperf(*words, env={"OTEL_EXPORTER_OTLP_CERTIFICATE": str(path)}, status=0 if is_trusted else 1)
            assert len(server.requests) == is_trusted


@suites("default")
def test_arguments_are_sent_only_when_asked_for(folder):
    work = "i=0; while [ $((i+=1)) -lt 30000 ]; do :; done"
    trace = record(folder, "bash", "-c", f"(exec -a 'server --key {SECRET}' sh -c '{work}' {SECRET}); {work}")
    with mock() as server:
        tperf("push", "--to", server.url, trace.path)
        tperf("push", "--to", server.url, "--command-lines", trace.path)
    assert [SECRET.encode() in request.body for request in server.requests] == [False, True]


@contextlib.contextmanager
def following(folder, url):
    with (folder / "log").open("a") as log, \
            running(paths.OUT / "tperf", "push", "--to", url, "--follow", folder / "machine", stderr=log,
                    env={**os.environ, "XDG_STATE_HOME": str(folder / "state")}) as follower:
        yield follower


def wait_for_state(folder, number):
    wait_until(lambda: any(re.fullmatch(rf"0*{number} \d+ {2**64 - 1}\n", path.read_text())
                           for path in folder.glob("state/*/*")))


@suites("default")
def test_following_outlasts_an_outage_and_tells_what_was_removed(folder):
    port = free_port()
    first, second, third = (write_trace(folder, number) for number in (1, 2, 3))
    with third.open() as unfinished, following(folder, f"http://127.0.0.1:{port}") as follower:
        fcntl.flock(unfinished, fcntl.LOCK_EX)
        wait_until(lambda: "Trying again" in (folder / "log").read_text())
        second.unlink()
        refusal = tperf("push", "--to", f"http://127.0.0.1:{port}", "--follow", folder / "machine.pftrace", status=1,
                        env={"XDG_STATE_HOME": str(folder / "state")}).stderr
        assert "another `tperf push`" in refusal
        with mock(port=port) as server:
            wait_for_state(folder, 1)
            assert functions_in(server.requests) == ["file1_0"]
            unfinished.close()
            wait_for_state(folder, 3)
        follower.terminate()
        assert follower.wait() == 0
    assert functions_in(server.requests) == ["file1_0", "file3_0"]
    assert "1 files of" in (log := (folder / "log").read_text()) and "from number 2 on" in log, log


def test_a_kill_repeats_one_request_at_most(folder):
    def answer(requests):
        if len(requests) == 2:
            followers[0].kill()
            followers[0].wait()
            return None
        return Reply()

    write_trace(folder, 1, functions=40000)
    followers = []
    with mock(answer) as server:
        with following(folder, server.url) as follower:
            followers.append(follower)
            wait_until(lambda: follower.returncode)
        with following(folder, server.url):
            wait_for_state(folder, 1)
    killed = server.requests.pop(1)
    assert killed == server.requests[1] and \
        sorted(functions_in(server.requests)) == sorted(f"file1_{i}" for i in range(40000))


@suites("default")
def test_numbers_that_are_used_again_are_sent_again(folder):
    with mock() as server:
        for started, numbers in (0, (1, 2, 3)), (10, (1, 2)):
            for path in folder.glob("machine.*"):
                path.unlink()
            for number in numbers:
                write_trace(folder, number, started=started + number)
            with following(folder, server.url):
                wait_for_state(folder, numbers[-1])
    assert functions_in(server.requests) == [f"file{number}_0" for number in (1, 2, 3, 11, 12)]


@suites("default")
def test_a_refusal_of_everything_loses_no_file(folder):
    write_trace(folder)
    with mock(lambda requests: Reply(401 if len(requests) == 1 else 200)) as server:
        with following(folder, server.url) as follower:
            assert follower.wait(20) == 1
        with following(folder, server.url):
            wait_for_state(folder, 1)
    assert functions_in(server.requests) == ["file1_0"] * 2


def test_the_recorder_has_no_network_library(folder):
    with running(paths.OUT / "tperf", "record", "--group-readable", "--rotate", "1m", "-o", "machine", "--", "cat",
                 cwd=folder,
                 stdin=subprocess.PIPE) as recorder:
        path = wait_until(lambda: next(folder.glob("machine.*"), None))
        assert "curl" not in open(f"/proc/{recorder.pid}/maps").read() and path.stat().st_mode & 0o777 == 0o640
        assert run("flock", "--shared", "--nonblock", path, "true", status=None).returncode == 1
