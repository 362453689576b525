"""The traces that meet some filters, the latest first. Every figure leads here."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tracegrade.warehouse.rows import Row
from tracegrade.web.extent import Extent
from tracegrade.web.filters import ANY, SEVERITIES, Filters
from tracegrade.web.snapshot import Snapshot, among, equals, literal, where

PAGE_SIZE = 50

_EVIDENCE = {"complete": "complete", "incomplete": "NOT complete", "sampled": "sample_rate < 1"}
_RESULTS = {"success": "success", "failure": "NOT success", "undecided": "success IS NULL"}
_SCORES = {"scored": "score IS NOT NULL", "imperfect": "score < 1", "undecided": "points IS NULL"}


class _Source(NamedTuple):
    table: str
    conditions: list[str | None]
    has_repeats: bool
    """Whether a trace may have several such rows."""


def search_page(results: Snapshot, filters: Filters) -> dict[str, Any]:
    extent = Extent(results, filters)
    is_ignored = filters.evidence == "ignored"
    skipped = (filters.page_number - 1) * PAGE_SIZE
    order = "ORDER BY started_at DESC, trace_id DESC"
    # Text is slow to search, so that is done once. Otherwise two passes are quicker than a copy.
    found = results.figures(
        f"WITH found AS {'' if filters.q else 'NOT '}MATERIALIZED (\n"
        f"    SELECT trace_id, started_at FROM {(_ignored if is_ignored else _matching)(filters)}\n"
        ")\nSELECT * FROM (SELECT count(*) AS traces FROM found)\n"
        f"LEFT JOIN (FROM found {order} LIMIT {PAGE_SIZE} OFFSET {skipped}) ON true"
    )
    page = [row for row in found if row["trace_id"] is not None]
    if is_ignored:
        traces = results.rows(f"SELECT * FROM ignored_traces WHERE {among(page)} {order}")
    else:
        traces = results.rows(f"""
            SELECT trace_id, started_at, service, agent_version, duration_ms, classification,
                complete, left(prompt, 200) AS prompt, left(output, 200) AS output
            FROM traces WHERE {among(page)} {order}""")
        _add_verdicts(results, traces)
    of_suite = where(equals("suite", filters.suite))
    scenarios = results.figures(f"SELECT DISTINCT scenario_id FROM scenarios {of_suite} ORDER BY 1")
    return {
        "extent": extent,
        "found": found,
        "traces": traces,
        "first": skipped + 1,
        "has_more": skipped + PAGE_SIZE < found[0]["traces"],
        "scenario_ids": [row["scenario_id"] for row in scenarios],
        "rule": _named_rule(filters),
    }


def _matching(filters: Filters) -> str:
    sources = [*_sources(filters)]
    if not sources or sources[0].has_repeats:
        sources.insert(0, _Source("traces", [], False))
    scope, (first, *others) = filters.conditions(), sources
    further = (
        f"trace_id IN (SELECT trace_id FROM {table} {where(*scope, *conditions)})"
        for table, conditions, _ in others
    )
    return f"{first.table} {where(*scope, *first.conditions, *further)}".strip()


def _ignored(filters: Filters) -> str:
    scope = [
        f"({condition} OR suite IS NULL)" if condition.startswith("suite") else condition
        for condition in filters.conditions()
    ]
    id_ = filters.q and f"starts_with(trace_id, {literal(filters.q.strip().lower())})"
    return f"ignored_traces {where(*scope, id_)}".strip()


def _sources(f: Filters) -> Iterator[_Source]:
    own = [
        equals("classification", f.classification),
        f.evidence and _EVIDENCE[f.evidence],
        equals("session_id", f.session_id),
        f.q and _mentions(f.q.strip()),
    ]
    if any(own):
        yield _Source("traces", own, False)
    of_assertions = bool(f.assertion or f.stage)
    status = equals("status", f.status or "failed")
    if f.invariant or f.severity or (f.status and not of_assertions):
        named = None if f.invariant == ANY else f.invariant
        severity = f.severity and f"severity IN {literal(f.severities)}"
        conditions = ["scenario_id IS NULL", equals("assertion_id", named), severity, status]
        yield _Source("assertion_results", conditions, not named)
    scenario = equals("scenario_id", f.scenario)
    if of_assertions:
        named = None if f.assertion == ANY else f.assertion
        stage = "stage IS NULL" if f.stage == "other" else equals("stage", f.stage)
        conditions = [scenario or "scenario_id IS NOT NULL", equals("assertion_id", named)]
        yield _Source("assertion_results", [*conditions, stage, status], not (named and scenario))
    if f.axis or f.score:
        conditions = [scenario, equals("axis", f.axis), f.score and _SCORES[f.score]]
        yield _Source("rubric_scores", conditions, not (f.axis and scenario))
    if f.result:
        yield _Source("test_results", [scenario, _RESULTS[f.result]], not scenario)
    if scenario and not (of_assertions or f.axis or f.score or f.result):
        yield _Source("scenario_matches", [scenario], False)
    if f.tool:
        yield _Source("tool_calls", [equals("tool", f.tool)], True)


def _mentions(text: str) -> str:
    given = literal(text)
    return (
        f"(contains(lower(prompt), lower({given})) OR contains(lower(output), lower({given}))\n"
        f"    OR starts_with(trace_id, lower({given})) OR {given} IN (trace_id, session_id))"
    )


def _named_rule(filters: Filters) -> dict[str, str]:
    """What a link to a trace needs in order to mark that rule's call."""
    if filters.invariant not in (None, ANY):
        return {"invariant": str(filters.invariant)}
    if filters.scenario and filters.assertion not in (None, ANY):
        return {"scenario": filters.scenario, "assertion": str(filters.assertion)}
    return {}


def _add_verdicts(results: Snapshot, traces: list[Row]) -> None:
    chosen = among(traces)
    scenarios = results.rows(f"""
        SELECT trace_id, scenario_id, success, is_test
        FROM (SELECT trace_id, scenario_id FROM scenario_matches WHERE {chosen})
        LEFT JOIN (SELECT trace_id, scenario_id, success, true AS is_test
                   FROM test_results WHERE {chosen})
        USING (trace_id, scenario_id) ORDER BY scenario_id""")
    violations = results.rows(
        f"SELECT trace_id, invariant_id, severity FROM invariant_violations WHERE {chosen}"
    )
    violations.sort(key=lambda row: (SEVERITIES.index(row["severity"]), row["invariant_id"]))
    for trace in traces:
        for name, rows in (("scenarios", scenarios), ("violations", violations)):
            trace[name] = [row for row in rows if row["trace_id"] == trace["trace_id"]]
