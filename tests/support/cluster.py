"""A real Dask scheduler, and workers that are processes of their own."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
from distributed import Client

from tests.support.project import wait_until

LOOPBACK = ["--host", "127.0.0.1", "--protocol", "tcp://", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self._port}"

    def start(self, workers=2):
        self._run("dask_scheduler", "--port", str(self._port))
        for _ in range(workers):
            self.add_worker()
        self.wait_for(workers)

    def add_worker(self, **environment):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self._folder]
        return self._run("dask_worker", self.address, *options, **environment)

    def pids(self):
        with Client(self.address, timeout=60, set_as_default=False) as client:
            return sorted(client.run(os.getpid, on_error="ignore").values())

    def wait_for(self, workers):
        wait_until(lambda: len(self.pids()) == workers)

    def cpu_seconds(self):
        return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in self._processes)

    def stop(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
            process.wait()
        self._processes = []

    def _run(self, program, *options, **environment):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *options, *LOOPBACK]
        with (self._folder / "dask.log").open("a") as log:
            process = subprocess.Popen(
                [*command, "--no-dashboard"],
                stderr=log,
                cwd=self._folder,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment,
            )
        self._processes.append(process)
        return process
