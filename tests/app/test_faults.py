"""Real kills and a real full disk."""

import multiprocessing
import os
import random
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from tests.support import traffic
from tests.support.in_process import serving_here
from tests.support.programs import installed
from tests.support.project import Project, wait_until

KILLS = 100
PROTOBUF = {"Content-Type": "application/x-protobuf"}
NODE_SENDER = Path(__file__).parents[1] / "support" / "send_from_node.js"


def requests(seed):
    """A conversation and some lone traces, each spread over several requests."""
    start = traffic.LONG_AGO + 100 * seed
    traces = [
        *traffic.conversation(start, f"chat-{seed}", -seed - 10**6),
        *traffic.refunds(3, seed),
    ]
    spans = [span for trace in traces for span in trace]
    random.Random(seed).shuffle(spans)
    return [traffic.request(spans[part::3]) for part in range(3)]


def test_a_hundred_kills_under_load_lose_and_double_nothing(project):
    project.set_suite(traffic.SUITE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [*map(str, project.serve_command("--http-port", port, "--settle", 0)[3:])]
    # Forking from a process that has done the imports makes a start ten times quicker.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["tracegrade.cli", "tracegrade.server", "genai_prices.data"])
    acknowledged, is_up, is_over = [], threading.Event(), threading.Event()

    def send(client):
        """Only what was not acknowledged is sent again."""
        for request in (request for seed in range(5000) for request in requests(seed)):
            body, status = request.SerializeToString(), None
            for _ in range(5000):
                with suppress(httpx.TransportError):
                    status = client.post("/v1/traces", content=body, headers=PROTOBUF).status_code
                time.sleep(0.02)
                if status:
                    break
            assert status == 200
            acknowledged.append(request)
            is_up.set()
            if is_over.is_set():
                return

    def start():
        program = "from tracegrade.cli import main; main(arguments)"
        server = forks.Process(target=exec, args=(program, {"arguments": arguments}))
        server.start()
        return server

    chance = random.Random(0)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with client, ThreadPoolExecutor(1) as pool:
        server, sender = start(), pool.submit(send, client)
        try:
            for _ in range(KILLS):
                # One kill in five may land while it starts.
                if chance.random() < 0.8:
                    assert is_up.wait(60)
                time.sleep(chance.uniform(0, 0.2))
                assert server.is_alive()
                server.kill()
                server.join()
                is_up.clear()
                server = start()
            is_over.set()
            sender.result()
            ask = partial(client.get, "/api/status")
            wait_until(lambda: is_listening(ask) and ask().json()["pending"] == 0)
        finally:
            is_over.set()
            server.kill()
    calm = Project(project.path / "calm")
    calm.suite = project.suite
    with serving_here(calm) as server:
        for request in acknowledged:
            server.send(request)
        server.settle()
    assert len(acknowledged) > KILLS
    assert project.contents() == calm.contents()


def is_listening(ask):
    with suppress(httpx.TransportError):
        return ask().is_success


@pytest.fixture
def small_disk(project):
    """A command prefix that gives the data folder a file system of its own."""
    project.data.mkdir()
    mount = 'mount -t tmpfs -o size=64m none "$0" && exec "$@"'
    prefix = [installed("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, project.data]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    return prefix


def test_exporters_wait_out_a_full_disk_and_grading_recovers(project, small_disk):
    if not os.environ.get("NODE_PATH") or not Path(os.environ["NODE_PATH"]).exists():
        pytest.skip("`make test` installs Node's exporter, if there is npm")
    project.set_suite(traffic.SUITE)
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "from_python"}
    spans = [TracerProvider().get_tracer("a").start_span("t", attributes=tool) for _ in range(2)]
    for span in spans:
        span.end()
    with project.serving("--settle", "1", under=small_disk) as server, ThreadPoolExecutor() as pool:
        disk = Path(f"/proc/{server.process.pid}/root{project.data}")

        def refusals():
            counted = 'reason="overloaded",signal="traces"} '
            return float(server.http.get("/metrics").text.split(counted)[1].split()[0])

        server.send(traffic.request(*traffic.refunds(200)))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(64 * 2**20))
        wait_until(lambda: "grading failed" in server.log.read_text())
        assert server.http.get("/healthz").status_code == 503
        node = subprocess.Popen([installed("node"), NODE_SENDER, f"{server.url}/v1/traces"])
        wait_until(lambda: refusals() >= 1)
        exporters = (
            HttpExporter(f"{server.url}/v1/traces"),
            GrpcExporter(server.grpc, insecure=True),
        )
        sent = [pool.submit(e.export, [span]) for e, span in zip(exporters, spans, strict=True)]
        wait_until(lambda: refusals() >= 3)
        (disk / "filler").unlink()
        assert [each.result() for each in sent] == [SpanExportResult.SUCCESS] * 2
        assert node.wait(60) == 0
        server.settle()
        assert server.http.get("/healthz").status_code == 200
        shutil.copy(disk / "tracegrade.duckdb", project.data)
    assert project.one("SELECT count(*), count(DISTINCT trace_id) FROM traces") == (203, 203)
    assert project.one("SELECT count(*) FROM tool_calls WHERE tool LIKE 'from_%'") == 3
