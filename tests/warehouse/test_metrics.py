"""The worked examples of docs/metrics.md, from input files to SQL."""

import pytest

from tests.support.runs import run, session

GO = {"keywords": "go"}


def test_coverage(project):
    project.write("m.py", "def fragile(t):\n    return t.prompt == 'boom' and 1 / 0")
    project.set_suite(
        scenarios=[
            {"id": "refund", "match": {"keywords": "refund"}},
            {"id": "order", "match": {"keywords": "order"}},
            {"id": "unused", "match": {"python": "m.py:fragile"}},
        ],
        invariants=[{"id": "no-delete", "must_not_call": "delete"}],
    )
    prompts = ["refund"] * 40 + ["refund my order"] * 20 + ["hello"] * 25 + ["boom"] * 5
    project.grade(run("delete", prompt=prompt) for prompt in prompts + [" "] * 6 + [None] * 4)

    assert project.one(
        """SELECT captured, matched, no_match, empty_input, unavailable,
                  matched_of_captured, matched_of_classifiable FROM coverage"""
    ) == (100, 60, 25, 10, 5, pytest.approx(0.6), pytest.approx(60 / 85))
    by_scenario = dict(project.sql("SELECT scenario_id, traces FROM scenario_coverage"))
    assert by_scenario == {"refund": 60, "order": 20, "unused": 0}
    assert project.one("SELECT count(*) FROM invariant_violations") == 100
    printed = project.cli("coverage").stdout
    assert "60/100 = 60.0%" in printed
    assert "60/85 = 70.6%" in printed


def test_pass_rate_leaves_out_what_was_not_evaluated(project):
    assertions = [
        {"id": "called", "must_call": "a"},
        {"id": "idle", "precedes": {"first": "y", "then": "z"}},
        *({"id": f"next{n}", "depends_on": "called", "must_call": "b"} for n in range(6)),
        *({"id": f"free{n}", "must_not_call": "z"} for n in range(3)),
    ]
    project.set_suite(scenarios=[{"id": "s", "match": GO, "assertions": assertions}])
    project.grade([run(prompt="go")] * 5)
    assert project.one(
        "SELECT passed, failed, skipped, pass_rate, fail_rate, skipped_share FROM quality"
    ) == (15, 5, 30, 0.75, 0.25, 0.6)


def test_mean_score_and_pooled_rate_differ(project):
    def scenario(name, tools):
        assertions = [{"id": tool, "must_call": tool} for tool in tools]
        return {"id": name, "match": {"keywords": name}, "assertions": assertions}

    scenarios = [scenario("one", "a"), scenario("nine", "abcdefghi"), scenario("none", "")]
    project.set_suite(scenarios=scenarios)
    project.grade(run("a", prompt=prompt) for prompt in ("one", "nine", "none"))
    figures = "SELECT mean_score, scored, pass_rate FROM quality"
    assert project.one(figures) == (pytest.approx(0.5556, abs=1e-4), 2, 0.2)

    project.set_suite(scenarios=scenarios, empty_score=1.0)
    project.cli("regrade")
    assert project.one(figures) == (pytest.approx((1 + 1 / 9 + 1) / 3), 3, 0.2)
    assert project.one("SELECT success FROM test_results WHERE scenario_id = 'none'") is None


def test_success_rate_shows_what_it_excludes(project):
    project.set_suite(
        scenarios=[{"id": "s", "match": GO, "assertions": [{"id": "a", "must_call": "a"}]}]
    )
    two_turns = session(run(prompt="go"), run("a", prompt="go"))
    project.grade(
        [*two_turns, run("a", prompt="go"), run(prompt="go"), run(prompt="go", gaps=["x"])]
    )
    assert project.one("SELECT * EXCLUDE (suite, scenario_id) FROM scenario_coverage") == (
        5, 2, 1, 1, pytest.approx(2 / 3), 0.5, 0.75,
        pytest.approx(0.2077, abs=1e-4), pytest.approx(0.9385, abs=1e-4),
    )  # fmt: skip


def test_rates_over_nothing_are_null(project):
    project.set_suite(scenarios=[{"id": "s", "match": GO}])
    project.grade([run()])
    assert project.one("SELECT matched_of_captured, matched_of_classifiable FROM coverage") == (
        0,
        None,
    )
    assert project.one("SELECT pass_rate, skipped_share, mean_score FROM quality") == (None,) * 3
    assert project.one("SELECT traces, success_rate FROM scenario_coverage") == (0, None)


def test_days_are_utc_days_whatever_the_client_says(project):
    project.set_suite(scenarios=[{"id": "s", "match": GO}])
    times = ("2026-03-01T23:59:00Z", "2026-03-02T00:30:00+01:00", "2026-03-02T00:00:00Z")
    project.grade(run(prompt="go", started_at=time) for time in times)
    for view, column in (("coverage_daily", "matched"), ("scenario_coverage_daily", "traces")):
        query = f"SET TimeZone = 'Asia/Tokyo'; SELECT day::TEXT, {column} FROM {view} ORDER BY 1"
        assert project.sql(query) == [("2026-03-01", 2), ("2026-03-02", 1)]


def test_every_view_leaves_the_unknown_out_of_its_rate(project):
    project.write("m.py", "def fragile(t):\n    return t.prompt == 'boom' and 1 / 0")
    project.set_suite(
        scenarios=[
            {"id": "s", "match": GO, "assertions": [{"id": "a", "must_call": "a"}]},
            {"id": "unused", "match": {"python": "m.py:fragile"}},
        ],
        invariants=[{"id": "no-delete", "must_not_call": "delete"}],
    )
    project.grade(
        [run("a", prompt="go")] * 5
        + [run("delete", prompt="go")] * 3
        + [run(prompt="go", gaps=["missing_root"])] * 2
        + [run(prompt=prompt) for prompt in ["hello"] * 6 + [" "] * 4 + ["boom"] * 7]
    )
    for query, expected in {
        "matched_of_captured, matched_of_classifiable FROM coverage_daily": (10 / 27, 10 / 16),
        "success_rate, excluded FROM scenario_coverage_daily": (5 / 8, 2),
        "pass_rate, fail_rate, inconclusive FROM quality": (5 / 8, 3 / 8, 2),
        "fail_rate, inconclusive FROM invariant_totals": (3 / 25, 2),
        "rate_low, rate_high FROM invariant_totals": (0.0417, 0.2996),
    }.items():
        assert project.one(f"SELECT {query}") == pytest.approx(expected, abs=1e-4), query
