"""Commands that grade without a server."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegrade.cli.options import (
    data_option,
    format_option,
    load_suites,
    open_results,
    suite_option,
    workers_option,
)

if TYPE_CHECKING:
    from rich.progress import Progress

    from tracegrade.collector.chunk import Chunk
    from tracegrade.pipeline.pipeline import Pipeline

_CHUNKS_A_COMMIT = 1000
_BYTES_A_COMMIT = 16 * 2**20
_MOST_PROBLEMS_A_FILE = 20


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@suite_option
@data_option
@workers_option
@format_option
def grade(
    paths: tuple[str, ...],
    suite_files: tuple[Path, ...],
    data: Path,
    workers: int | None,
    form: str,
) -> None:
    """Grade files and folders of traces or trajectories.

    `-` is standard input. Exits 0 whatever the verdicts, and 2 if any input was refused. The rest
    is still graded.
    """
    from tracegrade.cli.coverage_view import print_coverage
    from tracegrade.cli.output import count, note
    from tracegrade.collector.files import find_files
    from tracegrade.pipeline.crew import local_crew
    from tracegrade.pipeline.folder import DataFolder
    from tracegrade.pipeline.pipeline import Pipeline
    from tracegrade.trajectory.errors import TracegradeError

    suites, files = load_suites(suite_files), find_files(paths)
    with (
        Pipeline(DataFolder(data), suites, time.time(), crew=local_crew(workers)) as pipeline,
        progress_bars() as progress,
    ):
        refused = store_files(files, pipeline, progress)
        graded = grade_pending(pipeline, progress)
    note(f"Read {count(len(files), 'file')}, and graded {count(graded, 'new or changed trace')}.")
    with open_results(data) as results:
        print_coverage(results, form)
    if refused:
        raise TracegradeError(f"{count(refused, 'record')} refused; any others were graded")


def progress_bars() -> "Progress":
    from rich.progress import Progress

    from tracegrade.cli.output import console

    terminal = console(stderr=True)
    return Progress(console=terminal, transient=True, disable=not terminal.is_terminal)


def store_files(files: Sequence[Path], pipeline: "Pipeline", progress: "Progress") -> int:
    """Store all that can be read, and return how many records could not."""
    from tracegrade.cli.output import complain
    from tracegrade.collector.chunk import OVER_LIMIT
    from tracegrade.collector.files import Problem, read_file

    sizes = [file.stat().st_size for file in files if file.is_file()]
    task = progress.add_task("Reading", total=sum(sizes) if len(sizes) == len(files) else None)
    waiting: list[Chunk] = []
    refused = over_limit = waiting_bytes = 0
    for file in files:
        problems = 0
        for record in read_file(file, lambda size: progress.advance(task, size)):
            if isinstance(record, Problem):
                problems += 1
                if problems <= _MOST_PROBLEMS_A_FILE:
                    complain(str(record))
                continue
            waiting += record
            waiting_bytes += sum(len(chunk.payload) for chunk in record)
            if len(waiting) >= _CHUNKS_A_COMMIT or waiting_bytes >= _BYTES_A_COMMIT:
                over_limit += pipeline.store.add(waiting, time.time(), from_file=True)
                waiting, waiting_bytes = [], 0
        if problems > _MOST_PROBLEMS_A_FILE:
            complain(f"{file}: {problems - _MOST_PROBLEMS_A_FILE:,} more records were refused")
        refused += problems
    over_limit += pipeline.store.add(waiting, time.time(), from_file=True)
    if over_limit:
        complain(f"{OVER_LIMIT}: {over_limit:,} left out")
    return refused + over_limit


def grade_pending(pipeline: "Pipeline", progress: "Progress") -> int:
    total = pipeline.store.ungraded()
    task = progress.add_task("Grading", total=total)
    pipeline.grade_all(
        time.time(),
        lambda done: progress.advance(task, done),
        lambda left: progress.update(task, description=f"Judging, {left:,} to go", total=None),
    )
    warn_of_unjudged(pipeline)
    return total


def warn_of_unjudged(pipeline: "Pipeline") -> None:
    from tracegrade.cli.output import count, note

    if pipeline.asking and (waiting := pipeline.pending_judgements()):
        note(
            f"warning: the judge left {count(waiting, 'question')} unanswered: "
            f"{pipeline.asking.last_failure}. The next grade, regrade or serve asks again."
        )
