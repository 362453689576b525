"""A user's working folder, driven through the command line."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import duckdb
import httpx
from click.testing import CliRunner

from tracegrade.cli import main

TABLES = (
    "traces", "ignored_traces", "tool_calls", "model_calls", "charges", "scenario_matches",
    "assertion_results", "test_results", "rubric_scores", "call_findings", "claims",
)  # fmt: skip
COMMAND = [sys.executable, "-m", "tracegrade"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


class Project:
    def __init__(self, path):
        path.mkdir(exist_ok=True)
        self.path = path
        self.data = path / "data"
        self.suite = path / "suite.yaml"

    def write(self, name, text):
        (self.path / name).write_text(text, encoding="utf-8")
        return self.path / name

    def set_suite(self, text=None, **keys):
        self.write("suite.yaml", text or json.dumps({"name": "test", **keys}))

    def cli(self, *arguments, status=0, **settings):
        env = {"TRACEGRADE_DATA": str(self.data), "TRACEGRADE_SUITE": str(self.suite)}
        result = CliRunner().invoke(
            main, [str(a) for a in arguments], env=env, catch_exceptions=False, **settings
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--format", "json").stdout)

    def grade(self, trajectories, name="runs.jsonl"):
        return self.cli("grade", self.write(name, "\n".join(map(json.dumps, trajectories))))

    def sql(self, query):
        """Through a plain DuckDB client."""
        with duckdb.connect(self.data / "tracegrade.duckdb", read_only=True) as client:
            return client.execute(query).fetchall()

    def one(self, query):
        [row] = self.sql(query)
        return row[0] if len(row) == 1 else row

    def contents(self, tables=TABLES):
        with duckdb.connect(self.data / "tracegrade.duckdb", read_only=True) as client:
            return {t: client.execute(f"FROM {t} ORDER BY ALL").fetchall() for t in tables}

    def serve_command(self, *options):
        ports = ["--grpc-port", "0", "--http-port", "0", "--settle", "0.05"]
        return [*COMMAND, "serve", "--suite", self.suite, "--data", self.data, *ports, *options]

    @contextmanager
    def serving(self, *options, under=()):
        log = self.path / f"serve-{time.monotonic_ns()}.log"
        with log.open("w") as stderr:
            process = subprocess.Popen([*under, *self.serve_command(*options)], stderr=stderr)
        try:
            wait_until(lambda: "Results" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield Serving(process, log)
        finally:
            process.kill()
            process.wait()


class Serving:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.grpc, http = re.findall(r"127\.0\.0\.1:\d+", log.read_text())[:2]
        self.url = f"http://{http}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def send(self, request):
        headers = {"Content-Type": "application/x-protobuf"}
        reply = self.http.post("/v1/traces", content=request.SerializeToString(), headers=headers)
        assert reply.status_code == 200

    def pending(self):
        return self.http.get("/api/status").json()["pending"]

    def settle(self):
        wait_until(lambda: self.pending() == 0)

    def kill(self):
        self.process.kill()
        self.process.wait()
