"""The unit of storage: what one request or file record said about one trace."""

from enum import IntEnum
from typing import NamedTuple

MAX_TRACE_ITEMS = 100_000
MAX_TRACE_BYTES = 256 * 2**20
OVER_LIMIT = (
    f"items of a trace that is over the limit of {MAX_TRACE_ITEMS:,} spans and log records, "
    f"or of {MAX_TRACE_BYTES >> 20} MiB"
)


class ChunkKind(IntEnum):
    """The values are stored, and so never change."""

    SPANS = 1
    """The payload is an ExportTraceServiceRequest that holds only this trace's spans."""
    LOGS = 2
    """The payload is an ExportLogsServiceRequest that holds only this trace's records."""
    TRAJECTORY = 3
    """The payload is one trajectory as JSON."""
    OVERFLOW = 4
    """Stands for the chunks that were left out of a trace that is too large. It is empty."""


class Chunk(NamedTuple):
    trace_id: str
    kind: ChunkKind
    payload: bytes
    has_root: bool
    """Whether it holds a span without a parent, which a sender exports last."""
    items: int = 1
    """Its spans or log records."""
