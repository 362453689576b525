"""The tables as Parquet files, a folder a table and a file a day.

Each file records a fingerprint of the rows that it was made from, so there is no other state.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

import duckdb

from tracegrade.warehouse.reader import attach_results
from tracegrade.warehouse.schema import TRACE_TABLES, quoted

_FILE = "data.parquet"
_NO_DAY = "__HIVE_DEFAULT_PARTITION__"
_FINGERPRINT = "count(*) || ':' || coalesce(sum(hash(t)), 0)"
_DAY = f"coalesce(strftime(started_at, '%Y-%m-%d'), '{_NO_DAY}')"
_OWNERS = ("traces", "ignored_traces")
_HELD = "CREATE TEMP VIEW held AS " + " UNION ALL ".join(
    f"SELECT trace_id, {_DAY} AS day, '{table}' AS owner FROM {table}" for table in _OWNERS
)
_KEY = "tracegrade_fingerprint"


class Exported(NamedTuple):
    table: str
    files_written: int
    rows_written: int
    files_unchanged: int


def export_tables(published: Path, target: Path) -> Iterator[Exported]:
    settings = {"autoinstall_known_extensions": False, "temp_directory": str(target / ".spill")}
    with duckdb.connect(config={**settings}) as sql:  # type: ignore[dict-item]
        attach_results(sql, published)
        sql.execute(_HELD)
        of_day = dict(sql.execute(f"SELECT day, {_FINGERPRINT} FROM held t GROUP BY 1").fetchall())
        left = _days_left(sql, target)
        names = [
            name for (name,) in sql.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        ]
        # They show which days a trace has left, so after an interruption they must still do so.
        for table in sorted(names, key=lambda name: (name in _OWNERS, name)):
            if table in TRACE_TABLES:
                rows = list(_by_day(sql, table, target / table, of_day, left))
            else:
                rows = list(_whole(sql, table, target / table))
            written = [count for count in rows if count is not None]
            yield Exported(table, len(written), sum(written), len(rows) - len(written))


def _days_left(sql: duckdb.DuckDBPyConnection, target: Path) -> set[str]:
    """Those with an exported trace that now has another day."""
    files = [str(file) for table in _OWNERS for file in target.glob(f"{table}/day=*/{_FILE}")]
    query = """SELECT DISTINCT filename
               FROM read_parquet(?, hive_partitioning = false, union_by_name = true)
               JOIN held USING (trace_id) WHERE parse_path(filename)[-2] != 'day=' || day"""
    found = sql.execute(query, [files]).fetchall() if files else []
    return {Path(file).parent.name.removeprefix("day=") for (file,) in found}


def _whole(sql: duckdb.DuckDBPyConnection, table: str, folder: Path) -> Iterator[int | None]:
    [(fingerprint,)] = sql.execute(f"SELECT {_FINGERPRINT} FROM {table} t").fetchall()
    file = folder / _FILE
    is_current = _fingerprint_of(sql, file) == fingerprint
    yield None if is_current else _write(sql, f"FROM {table}", file, fingerprint)


def _by_day(
    sql: duckdb.DuckDBPyConnection, table: str, folder: Path, of_day: dict[str, str], left: set[str]
) -> Iterator[int | None]:
    current = dict(
        sql.execute(f"SELECT {_DAY}, {_FINGERPRINT} FROM {table} t GROUP BY 1").fetchall()
    )
    for day in sorted({*current, *_days_in(folder)}):
        file = folder / f"day={day}" / _FILE
        # With the day's traces, since one that was erased may come back with no row in this table.
        fingerprint = f"{current.get(day)} of {of_day.get(day)}"
        if day not in left and _fingerprint_of(sql, file) == fingerprint:
            yield None
            continue
        that_day = f"started_at >= DATE '{day}' AND started_at < DATE '{day}' + 1"
        rows = f"FROM {table} WHERE {'started_at IS NULL' if day == _NO_DAY else that_day}"
        if file.exists():
            # Traces that retention has erased since are what the export is for.
            rows += f""" UNION ALL BY NAME
                FROM read_parquet({quoted(file)}, hive_partitioning = false)
                ANTI JOIN held USING (trace_id)"""
        yield _write(sql, rows, file, fingerprint)


def _days_in(folder: Path) -> Iterator[str]:
    for file in folder.glob(f"day=*/{_FILE}"):
        day = file.parent.name.removeprefix("day=")
        with suppress(ValueError):
            yield day if day == _NO_DAY else date.fromisoformat(day).isoformat()


def _fingerprint_of(sql: duckdb.DuckDBPyConnection, file: Path) -> str | None:
    if not file.exists():
        return None
    query = f"SELECT decode(value) FROM parquet_kv_metadata({quoted(file)}) WHERE key = '{_KEY}'"
    return next((found for (found,) in sql.execute(query).fetchall()), None)


def _write(sql: duckdb.DuckDBPyConnection, rows: str, file: Path, fingerprint: str) -> int:
    """A reader sees the old file or the new, never a part."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(".draft")
    options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{{_KEY}: '{fingerprint}'}}"
    try:
        [(count,)] = sql.execute(f"COPY ({rows}) TO {quoted(draft)} ({options})").fetchall()
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return int(count)
