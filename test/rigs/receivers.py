"""Servers on loopback for `tperf push`: the OpenTelemetry Collector's own receiver, and a mock for faults."""

import contextlib
import functools
import gzip
import http.server
import json
import os
import ssl
import threading
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from test.rigs import paths
from test.rigs.processes import ready, run
from test.rigs.service import free_port


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = {}


class Mock(NamedTuple):
    url: str
    requests: list[Request]


@contextlib.contextmanager
def mock(answer: Callable[[list[Request]], Reply | None] = lambda requests: Reply(), port: int = 0,
         certificate: Path | None = None) -> Iterator[Mock]:
    """`answer` gets the requests so far, and may return None to hang up."""
    requests: list[Request] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            is_gzipped = self.headers["Content-Encoding"] == "gzip"
            requests.append(Request(self.path, dict(self.headers), gzip.decompress(body) if is_gzipped else body))
            if reply := answer(requests):
                self.send_response(reply.status)
                for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body)

        def log_message(self, *words: Any, **more: Any) -> None:
            pass

    with http.server.HTTPServer(("127.0.0.1", port), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Mock(f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}", requests)
        finally:
            server.shutdown()


@functools.cache
def built_collector() -> Path:
    root, output = paths.RIGS / "collector/usr", paths.ROOT / "out/collector"
    go = next(root.glob("lib/go-*/bin/go"))
    run(go, "build", "-o", output, paths.ROOT / "test/rigs/collector.go", timeout=900,
        env={"GOROOT": str(go.parents[1]), "GOPATH": str(root / "share/gocode"), "GO111MODULE": "off", "CGO_ENABLED": "0",
             "GOCACHE": str(paths.ROOT / f"out/go-cache-{os.getuid()}")})
    return output


class Collector(NamedTuple):
    url: str
    log: Path

    def profiles(self) -> list[dict[str, Any]]:
        """Those that have arrived, with every index resolved."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]


@contextlib.contextmanager
def collector(folder: Path, port: int = 0) -> Iterator[Collector]:
    address, log = f"127.0.0.1:{port or free_port()}", folder / "received.jsonl"
    with ready(built_collector(), address, log):
        yield Collector(f"http://{address}", log)
