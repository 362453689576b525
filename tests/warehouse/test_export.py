"""`tracegrade export`."""

import duckdb
import pytest

from tests.support import traffic
from tests.support.project import TABLES


def run(name, day, tool="issue_refund"):
    started_at = day and f"2026-01-0{day}T23:59:59Z"
    return {
        "trace_id": name,
        "started_at": started_at,
        "prompt": "refund",
        "calls": [{"tool": tool}],
    }


@pytest.fixture
def target(project):
    project.set_suite(traffic.SUITE)
    project.grade([run("a", 1), run("b", 2), run("c", 2), run("undated", None)])
    return project.path / "it's here"


def exported(target, table, columns="* EXCLUDE (day)"):
    with duckdb.connect() as sql:
        query = f"SELECT {columns} FROM read_parquet(?, hive_partitioning = true) ORDER BY ALL"
        return sql.execute(query, [f"{target}/{table}/*/*.parquet"]).fetchall()


def written(project, target):
    return {row["table"]: row["files_written"] for row in project.json("export", target)}


def test_every_row_is_exported_once_under_its_day(project, target):
    assert written(project, target)["traces"] == 3
    for table, rows in project.contents(TABLES).items():
        assert not rows or exported(target, table) == rows
    assert exported(target, "traces", "trace_id, day::VARCHAR") == [
        ("a", "2026-01-01"), ("b", "2026-01-02"), ("c", "2026-01-02"), ("undated", None),
    ]  # fmt: skip
    assert duckdb.read_parquet(str(target / "scenarios/data.parquet")).count("*").fetchall() == [
        (1,)
    ]


def test_only_changed_days_are_written_again(project, target):
    written(project, target)
    assert set(written(project, target).values()) == {0}
    first_day = (target / "traces/day=2026-01-01/data.parquet").stat().st_mtime_ns
    project.grade([run("d", 2)], "more.jsonl")
    assert written(project, target)["traces"] == 1
    assert (target / "traces/day=2026-01-01/data.parquet").stat().st_mtime_ns == first_day
    assert len(exported(target, "traces")) == 5


def test_a_trace_that_changes_or_moves_is_replaced(project, target):
    written(project, target)
    project.grade([run("a", 3, "look_up"), {**run("b", 2), "calls": []}], "changed.jsonl")
    written(project, target)
    for table in ("traces", "tool_calls", "assertion_results"):
        assert exported(target, table) == project.contents([table])[table]


def test_what_the_folder_has_erased_stays_exported(project, target):
    written(project, target)
    before = exported(target, "assertion_results")
    project.cli("prune", "--trace", "a", "--trace", "b")
    assert project.one("SELECT count(*) FROM traces") == 2
    written(project, target)
    assert exported(target, "assertion_results") == before
    assert set(written(project, target).values()) == {0}


@pytest.mark.parametrize("day", [1, 3])
def test_an_erased_trace_that_comes_back_replaces_what_was_kept(project, target, day):
    written(project, target)
    project.cli("prune", "--trace", "a")
    written(project, target)
    project.grade([{**run("a", day), "prompt": "hello", "calls": []}], "again.jsonl")
    written(project, target)
    for table in ("traces", "tool_calls", "test_results"):
        assert exported(target, table) == project.contents([table])[table]


@pytest.mark.parametrize(
    ("folder", "cause"), [("s3://bucket", "this machine"), ("a[1]", "patterns")]
)
def test_a_target_that_cannot_be_used_is_named(project, target, folder, cause):
    assert cause in project.cli("export", folder, status=2).stderr
