"""The CPU that `grade` costs on Dask, against one process, and the client's memory.

    python -m benchmarks.cluster [--traces 200000]

The two run side by side, so that both meet the same machine. The scheduler, both workers and the
client all count. Exits 1 if their results differ.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb
import psutil

from benchmarks.load import traffic
from benchmarks.load.serving import COMMAND
from tests.support.cluster import Dask
from tracegrade.warehouse.schema import TRACE_TABLES


def fingerprints(data: Path) -> list:
    with duckdb.connect(data / "tracegrade.duckdb", read_only=True) as sql:
        return [sql.execute(f"SELECT sum(hash(t)) FROM {t} t").fetchall() for t in TRACE_TABLES]


def watch(commands: dict[str, list]) -> dict[str, tuple[float, list[int]]]:
    """The CPU seconds of each, and its memory at every second."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    running = {name: psutil.Popen(command, **quiet) for name, command in commands.items()}
    seen = {name: (0.0, []) for name in commands}
    for _ in range(4 * 3600):
        for name, process in list(running.items()):
            seen[name] = sum(process.cpu_times()[:4]), [*seen[name][1], process.memory_info().rss]
            if process.status() == psutil.STATUS_ZOMBIE and running.pop(name).wait():
                raise SystemExit(f"{name} failed")
        if not running:
            return seen
        time.sleep(1)
    raise SystemExit("grading did not finish")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=200_000, help="default: %(default)s")
    parser.add_argument("--suite", type=Path, default="config/examples/support-agent.yaml")
    parser.add_argument("--generator", type=Path, help="a script that writes the workload instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "in").mkdir()
        for number, body in enumerate(traffic.requests(options.generator, options.traces)):
            (folder / "in" / f"{number:06}.pb").write_bytes(body)
        dask = Dask(folder)
        grade = [*COMMAND, "grade", folder / "in", "--suite", options.suite, "--data"]
        try:
            dask.start()
            seen = watch({
                "one process": [*grade, folder / "one", "--workers", "1"],
                "Dask's client": [*grade, folder / "many", "--scheduler", dask.address],
            })  # fmt: skip
            cluster = dask.cpu_seconds()
        finally:
            dask.stop()
        for name, (seconds, memory) in seen.items():
            fifths = (max(memory[: len(memory) * n // 5 + 1]) >> 20 for n in range(1, 6))
            print(f"{name}: {seconds:.0f} CPU-s; peak MiB by fifths of its run", *fifths)
        alone, client = (seconds for seconds, _ in seen.values())
        print(f"scheduler and workers: {cluster:.0f} CPU-s")
        print(f"Dask costs {(client + cluster) / alone:.2f} times one process")
        if fingerprints(folder / "one") != fingerprints(folder / "many"):
            raise SystemExit("the results differ")


if __name__ == "__main__":
    main()
