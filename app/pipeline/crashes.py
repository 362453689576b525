"""Finds the trace that kills the grader, by narrowing the batch at each death.

A process may also be killed from outside. So the first death changes nothing, and one counts only
if it falls in grading itself, which for a trace alone takes a few milliseconds.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from tracegrade.collector.store import Due, SpanStore

log = logging.getLogger(__name__)

GAVE_UP = "the grader failed each time that it had this trace alone"
_FEW = 30
_AMONG_FEW_AFTER, _ALONE_AFTER, _ASIDE_AFTER = 2, 3, 5


def is_set_aside(due: Due) -> bool:
    return due.crashes >= _ASIDE_AFTER


def is_unreadable(due: Due) -> bool:
    """Setting it aside did not help, so the fault is in converting it."""
    return due.crashes > _ASIDE_AFTER


def narrowed(due: list[Due]) -> list[Due]:
    """The leading traces that may share a batch."""
    crashes = due[0].crashes if due else 0
    if crashes < _AMONG_FEW_AFTER:
        return list(takewhile(lambda each: each.crashes < _AMONG_FEW_AFTER, due))
    return due[: _FEW if crashes < _ALONE_AFTER else 1]


@contextmanager
def in_hand(marker: Path, due: Sequence[Due]) -> Iterator[None]:
    """The marker outlasts the block only if the process dies in it."""
    try:
        marker.write_text("\0".join(each.trace_id for each in due), "utf-8")
        yield
    finally:
        marker.unlink(missing_ok=True)


def note_last_death(marker: Path, store: SpanStore) -> None:
    with suppress(FileNotFoundError):
        trace_ids = marker.read_bytes().decode(errors="replace").split("\0")
        store.note_crash(trace_ids)
        marker.unlink()
        log.warning("the last writer died while grading; its batch is graded again")
