"""Finding and reading the input, on a worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import fsspec

from tracegrade.collector.files import Complaints, find_files, read_file
from tracegrade.collector.files.content import Content
from tracegrade.collector.files.finding import is_trace_file, is_url, no_trace_files
from tracegrade.collector.files.reading import read_source
from tracegrade.collector.packing import Packed, pack
from tracegrade.collector.redaction import Redactor
from tracegrade.config.suite import Source
from tracegrade.pipeline.crew import suites_from
from tracegrade.trajectory.errors import TracegradeError


class File(NamedTuple):
    name: str
    """A path or a URL."""
    size: int


class Piece(NamedTuple):
    place: tuple[int, int]
    """Of its file among all, and of itself in that. One process stores them in this order."""
    chunk: Packed


class Read(NamedTuple):
    pieces: list[Piece]
    complaints: list[str]
    refused: int


def list_files(names: list[str]) -> list[File]:
    found: dict[str, File] = {}
    for name in names:
        if is_url(name):
            found |= {file.name: file for file in _files_at(name)}
        else:
            for path in find_files([name]):
                found.setdefault(str(path.resolve()), File(str(path), path.stat().st_size))
    return list(found.values())


def _files_at(url: str) -> list[File]:
    try:
        system, top = fsspec.url_to_fs(url)
        if system.isfile(top):
            return [File(url, system.size(top) or 0)]
        found = system.glob(top, detail=True) if "*" in top else system.find(top, detail=True)
    except (ImportError, OSError, ValueError) as error:
        raise TracegradeError(f"cannot list {url}: {error}") from None
    # What comes before the path may hold a host, a user or an archive.
    address, chained, outer = url.partition("::")
    opening = address[: address.rfind(top.lstrip("/"))] if top.lstrip("/") else address
    files = [
        File(f"{opening}{path.lstrip('/')}{chained}{outer}", details.get("size") or 0)
        for path, details in sorted(found.items(), key=lambda item: PurePosixPath(item[0]))
        if details["type"] == "file" and ("*" in top or is_trace_file(path.removeprefix(top)))
    ]
    if not files:
        raise no_trace_files(url)
    return files


def read_files(sources: list[Source], secret: bytes, files: list[tuple[int, File]]) -> Read:
    rules = [suite.redact for suite in suites_from(sources) if suite.redact]
    redactor = Redactor(rules, secret) if rules else None
    pieces: list[Piece] = []
    told: list[str] = []
    complaints = Complaints(told.append)
    for number, (name, _) in files:
        records = read_source(name, _opened(name)) if is_url(name) else read_file(Path(name))
        for chunks in complaints.sifted(records):
            for chunk in pack(map(redactor.chunk, chunks) if redactor else chunks):
                pieces.append(Piece((number, len(pieces)), chunk))
    return Read(pieces, told, complaints.refused)


@contextmanager
def _opened(url: str) -> Iterator[Content]:
    system, path = fsspec.url_to_fs(url)
    with system.open(path, "rb") as file:
        yield Content(file)
