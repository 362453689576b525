import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pages import Pages
from tests.support.project import wait_until
from tests.support.runs import call, lost, run
from tracegrade.web.charts import periods
from tracegrade.web.rendering import percent
from tracegrade.web.snapshot import literal

PAGES = ("/", "/violations", "/scenarios", "/traces", "/compare", "/uncovered")
INVARIANTS = [
    {"id": "no-deleting", "severity": "critical", "must_not_call": "delete"},
    {"id": "no-mail", "severity": "low", "must_not_call": "mail"},
]


def listed(pages, address):
    return int(pages.get(address).one("h1").text.split()[0].replace(",", ""))


def grouped(pages):
    return wait_until(lambda: "Grouping" not in (page := pages.get("/uncovered")).text and page)


def test_the_overview_gives_both_denominators_and_the_blind_spots(project, pages):
    project.set_suite(scenarios=[{"id": "a", "match": {"keywords": "yes"}}], invariants=INVARIANTS)
    prompts = ["yes"] * 6 + ["other"] * 2 + [" "]
    project.grade([*(run(prompt=prompt) for prompt in prompts), run(gaps=[lost()])])
    page = pages.get("/")
    assert [tile.text for tile in page.one(".tiles").all("section")] == [
        "Violations 0 in 18 evaluated invariant results",
        "Assertions passed – 0 of 0 evaluated, pooled; 0 failed",
        "Matched of captured 60% 6 of 10 traces",
        "Matched of classifiable 75% 6 of 8 that were classified",
    ]
    blind = page.one(".blind").text
    assert "1Traces with a gap" in blind
    assert "2Inconclusive invariant results" in blind
    assert "Nothing was evaluated" in pages.get("/violations?service=other").text
    assert pages.get("/?service=other").all(".big")[0].text == "–"


@pytest.mark.parametrize("address", ["/", "/violations?agent_version=1.4", "/scenarios?since=3d"])
def test_a_count_leads_to_that_many_traces(demo, address):
    links = {a.attributes["href"]: a.text for a in demo.pages.get(address).all("a")}
    # These count results, of which a trace may have several.
    of_results = re.compile(r"=\*|\?score=undecided")
    counts = {
        href: int(found[1])
        for href, text in links.items()
        if href.startswith("./traces")
        and not of_results.search(href)
        and (found := re.match(r"(\d+)( |$)", text) or re.search(r"% (?:over )?(\d+) ", text))
    }
    assert len(counts) > 8
    assert {href: listed(demo.pages, href) for href in counts} == counts


def test_the_charts_add_up_to_the_views(demo):
    bars, *lines = demo.pages.get("/").all(".chart")
    violations = [listed(demo.pages, bar.attributes["href"]) for bar in bars.all("a")]
    assert sum(violations) == demo.one("SELECT count(*) FROM invariant_violations")
    axes = demo.sql("""
        SELECT sum(scored), sum(scored * mean_score) / sum(scored) FROM rubric_totals
        GROUP BY axis ORDER BY axis = 'faithfulness', axis""")
    shown = demo.pages.get("/").one(".thirds").all(".big")
    for line, big, (scored, mean) in zip(lines, shown, axes, strict=True):
        assert big.text == f"{percent(mean)} over {scored} scored runs"
        assert sum(int(point.text.split()[-2]) for point in line.all("a")) == scored
    point = lines[0].all("a")[2]
    assert listed(demo.pages, point.attributes["href"]) == int(point.text.split()[-2])


def test_the_sql_that_is_shown_runs_in_a_plain_client(demo):
    with duckdb.connect(demo.data / "tracegrade.duckdb", read_only=True) as client:
        for address in (*PAGES, f"/traces/{demo.offender}"):
            page = demo.pages.get(f"{address}?since=30d&service=support-agent")
            queries = {code.raw_text for sql in page.all(".sql") for code in sql.all("code")}
            assert any([client.execute(query).fetchall() for query in queries])  # noqa: C419


def test_the_comparison_agrees_with_the_views_and_finds_the_fall(demo):
    page = demo.pages.get("/compare")
    assert page.one("h1").text == "1.4 against 1.3"
    assert "would block 1.4" in page.text
    rows = {row.all("th")[0].text: row.all("td") for row in page.all(".compared")[0].all("tr")}
    for side, version in enumerate(("1.3", "1.4")):
        rate, won, runs = demo.one(f"""
            SELECT success_rate, successes, successes + failures
            FROM scenario_coverage(agent_version := '{version}') WHERE scenario_id = 'refund'""")
        assert rows["refund"][side].text == f"{percent(rate)} {won} of {runs}"
    assert rows["order_status"][2].text.startswith("−")
    assert (
        "too little evidence"
        in demo.pages.get("/compare?baseline_version=1.4&agent_version=1.3&until=5d").text
    )
    assert (
        "two that differ" in demo.pages.get("/compare?baseline_version=1.4&agent_version=1.4").text
    )


def test_uncovered_traffic_comes_with_yaml_that_can_be_pasted(project, pages):
    suite = "name: shop\nscenarios:\n    - {id: refund, match: {keywords: [refund]}}\n"
    project.set_suite(suite)
    asks = ("reset my password", "I forgot my password", "the password reset failed")
    project.grade([run(prompt=prompt) for prompt in (*asks, *asks, "a refund")])
    [draft] = [code.raw_text for code in grouped(pages).all("code") if "- id:" in code.text]
    project.set_suite(suite + draft)
    project.cli("regrade")
    assert grouped(pages).one(".big").text.startswith("0 of 7 traces")


def test_violations_and_traces_are_filtered_and_paged(project, pages):
    project.set_suite(invariants=INVARIANTS)

    def trace(tool, day, service, version):
        started_at = day and f"2026-01-0{day}T12:00:00Z"
        fields = {"service": service, "metadata": {"agent_version": version}}
        return run(tool, prompt=f"Größe 100% {tool}", started_at=started_at, **fields)

    project.grade([trace("delete", 1, "a", "1"), trace("mail", None, "a", "2")])
    assert listed(pages, "/violations") == 2
    project.grade([trace("mail", 2, "b", "2")] * 60)
    for query, expected in {
        "": 62,
        "severity=high": 1,
        "invariant=no-mail&service=a": 1,
        "agent_version=2": 61,
        "since=2026-01-02": 60,
        "until=2026-01-02T13:00%2B02:00&utm_source=chat&service=": 1,
    }.items():
        assert listed(pages, f"/violations?{query}") == expected
        assert listed(pages, f"/traces?{query}") == expected
    for query, expected in {"q=GRÖßE": 62, "q=%25 del": 1, "q=_": 0, "tool=mail": 61}.items():
        assert listed(pages, f"/traces?{query}") == expected
    first = pages.get("/traces?invariant=no-mail")
    second = pages.get(first.one(".pager").one("a").attributes["href"])
    links = [a.attributes["href"] for page in (first, second) for a in page.all(".lead")]
    assert len(set(links)) == 61
    assert links[0].endswith("?invariant=no-mail#offending")
    assert second.all("time")[-1].text == "no time"
    assert "for want of a time: 1 violation" in pages.get("/").text


def test_each_suite_has_its_own_figures_and_a_service_finds_its_suite(project, pages):
    for name, traces in (("one", 1), ("two", 2)):
        project.set_suite(name=name, services=[f"{name}-agent"], invariants=INVARIANTS)
        project.grade([run("delete", service=f"{name}-agent")] * traces)
    assert pages.get("/").one("h1").text == "two"
    overview = pages.get("/?service=one-agent")
    assert overview.one("h1").text == "one"
    assert listed(pages, overview.all(".big")[0].attributes["href"]) == 1
    assert len(pages.get("/violations").all(".banner")) == 2


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("since=yesterday", 400, "is no time"),
        ("since=99999999999d", 400, "is no time"),
        ("until=0001-01-01T00:00%2B05:00", 400, "is no time"),
        ("since=1h&until=2h", 400, "until must be later"),
        ("severity=grave", 400, "one of critical, high"),
        ("page=0", 400, "page is a number"),
        ("suite=other", 404, "There is: support-agent"),
        ("since=0001-01-01&until=9999-12-31", 200, "Violations"),
        ("since=9999-01-01", 200, "No trace meets"),
    ],
)
def test_an_odd_address_gets_a_clear_answer(demo, query, status, words):
    assert words in demo.pages.get(f"/?{query}", status).text


def test_trace_text_stays_text(project, pages):
    odd = "<i id='odd'>\"&amp;</pre>{{7*7}}');--\x00\u202e"
    rule = {"id": odd, "description": odd, "must_not_call": "*"}
    scenario = {"id": odd, "description": odd, "match": {"keywords": "yes"}, "assertions": [rule]}
    scenario["rubric"] = {"tool_correctness": {"expect": odd}, "faithfulness": True}
    project.set_suite(scenarios=[scenario], invariants=[rule])
    fields = dict.fromkeys(("output", "instructions", "service"), odd)
    project.grade(
        run(
            call(odd, {odd: odd}, note=odd),
            trace_id=f"{n}{odd}",
            prompt=f"{word} {odd}",
            gaps=[{"kind": odd, "detail": odd, "hides": []}],
            history=[{"prompt": odd, "output": odd, "calls": [call(odd)]}],
            metadata={"agent_version": f"{n % 2}{odd}", "model": odd, odd: odd},
            **fields,
        )
        for n, word in enumerate(("yes", "yes", "parcel lost", "parcel late", "parcel gone"))
    )
    grouped(pages)
    query = urlencode(dict.fromkeys(("service", "invariant", "q"), odd))
    assert listed(pages, f"/traces?{query}") == 5
    trace = pages.get("/traces").all(".lead")[-1].attributes["href"]
    for address in (*PAGES, trace):
        page = pages.get(f"{address}?{query}")
        assert page.all("#odd") == []
        assert odd.replace("\x00\u202e", r"\x00\u202e") in page.text
        assert [e.tag for e in page.all() if "style" in e.attributes] == []
    policy = pages.response(trace).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_links_are_relative_and_keep_the_scope(demo):
    page = demo.pages.get("/scenarios?since=2d&agent_version=1.4")
    for element in page.all():
        for name in ("href", "src", "action"):
            assert element.attributes.get(name, "./").startswith(("./", "#"))
    for link in page.all(".count"):
        query = dict(parse_qsl(urlsplit(link.attributes["href"]).query))
        assert (query["since"], query["agent_version"]) == ("2d", "1.4")


def test_before_any_trace_the_pages_say_how_to_send_one(project):
    assert "there are no results" in Pages(project.data).get("/", 503).text
    project.set_suite(services=["mine"])
    project.grade([run(trace_id="stray", service="theirs")])
    pages = Pages(project.data, "http://127.0.0.1:9")
    for address in PAGES:
        assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:9" in pages.get(address).text
    assert listed(pages, pages.get("/").one(".count").attributes["href"]) == 1
    assert "no_suite" in pages.get("/traces/stray").text


def test_a_share_is_never_rounded_to_all_or_none():
    shown = [percent(share) for share in (None, 0, 0.0001, 0.5, 0.706, 0.9999, 1)]
    assert shown == ["–", "0%", "<0.1%", "50%", "70.6%", ">99.9%", "100%"]


@given(st.text())
def test_any_text_is_read_back_from_its_sql_literal(text):
    assert duckdb.sql(f"SELECT {literal(text)}").fetchall() == [(text,)]


@given(st.integers(1, 10**10), st.integers(-(10**9), 10**9))
def test_the_periods_of_a_chart_tile_its_range(seconds, offset):
    since = datetime(2000, 1, 1, tzinfo=UTC) + timedelta(seconds=offset)
    until = since + timedelta(seconds=seconds)
    each = periods(since, until, since, until).each
    assert len(each) <= 41
    assert [period.since for period in each] + [until] == [since] + [p.until for p in each]
