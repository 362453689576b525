"""What each service's traces record, which checks that leaves undecided, and how to mend it."""

from typing import Any

from tracegrade.cli.output import count, print_json, print_records, print_rows, say, share
from tracegrade.collector.convert import capture_hint
from tracegrade.config import Suites
from tracegrade.config.lint import misspelt_tools
from tracegrade.warehouse import Reader

_EVIDENCE = {
    "prompt": "traces",
    "output": "traces",
    "arguments": "traces_with_calls",
    "results": "traces_with_calls",
    "tokens": "traces",
    "session_id": "traces",
}
_UNDECIDED = """
SELECT scenario_id, assertion_id, kind, reason_code, count(*) AS results, any_value(total) AS total,
       min(reason) AS example
FROM (SELECT *, count(*) OVER (PARTITION BY suite, scenario_id, assertion_id) AS total
      FROM assertion_results WHERE service IS NOT DISTINCT FROM ?)
WHERE status IN ('inconclusive', 'error')
  AND reason_code NOT IN ('conversation_open', 'awaiting_judge', 'not_sampled')
GROUP BY suite, scenario_id, assertion_id, kind, reason_code ORDER BY results DESC, 2, 1, 4
"""
_GAPS = """
SELECT gap, count(*)
FROM (SELECT unnest(gaps) AS gap FROM traces WHERE service IS NOT DISTINCT FROM ?)
GROUP BY gap ORDER BY 2 DESC, 1
"""
_RESULTS = "SELECT count(*) FROM assertion_results WHERE service IS NOT DISTINCT FROM ?"
_CALLED = "SELECT DISTINCT tool FROM tool_calls WHERE suite = ?"
_IGNORED = "SELECT service, reason, count(*) FROM ignored_traces GROUP BY ALL ORDER BY ALL"

_LOST_SPANS = (
    "spans are lost or filtered on their way: export every span of a trace here, flush the "
    "provider before the process ends, and raise OTEL_BSP_MAX_QUEUE_SIZE under load"
)
_ROOT_LOSSES = ("missing_root", "still_arriving")
_REMEDIES = {
    "missing_root": _LOST_SPANS,
    "missing_parent": _LOST_SPANS,
    "missing_span": _LOST_SPANS,
    "missing_model_call": _LOST_SPANS,
    "missing_tool_span": _LOST_SPANS,
    "unrequested_call": _LOST_SPANS,
    "agent_without_steps": "instrument the model client and the tools too, not only the agent",
    "redacted_value": "the sender scrubs values that checks read: exempt them from its redaction",
    "number_as_text": "have the tool's arguments and results give numbers as numbers",
    "cut_value": "raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and its OTEL_SPAN_ twin",
    "dropped_attributes": "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT above its default of 128",
    "still_arriving": "runs outlast four settle periods: raise --settle",
    "too_large": "start a trace for each turn or task, not one for a whole process",
    "sampled": "sample whole sessions rather than traces, or replay the history to the model",
    "unknown_outcome": "record a span for each tool run, with its result and status",
    "missing_schema": "give the tool a `schema` under `tools`, or record gen_ai.tool.definitions",
    "unknown_effect": "give every tool an `effect` under `tools`; the name '*' covers the rest",
    "missing_state": "set tracegrade.state.before and tracegrade.state.after, or post outcomes",
    "missing_outcome": "post outcomes to /api/outcomes, or run `tracegrade outcomes`",
    "missing_route": "set gen_ai.agent.name on agent spans",
    "missing_http_status": "instrument the web server, so that its span is in the agent's trace",
    "no_scenario": "add scenarios for the traffic that acts; `tracegrade discover` drafts them",
    "no_agent_spans": "if these are agent runs, map their spans under `instrumentation`",
    "logs_without_spans": "log records came without their spans: export traces here too",
    "no_suite": "no suite lists this service under `services`",
}


def diagnosis(results: Reader, suites: Suites | None) -> list[dict[str, Any]]:
    found = {row["service"]: row for row in results.records("FROM instrumentation ORDER BY ALL")}
    for name, service in found.items():
        service["gaps"] = dict(map(tuple, results.query(_GAPS, [name]).rows))
        [(service["results"],)] = results.query(_RESULTS, [name]).rows
        service["undecided"] = results.records(_UNDECIDED, [name])
    for name, reason, traces in list(results.query(_IGNORED).rows):
        service = found.setdefault(name, {"service": name, "traces": 0})
        service.setdefault("ignored", {})[reason] = traces
    for service in found.values():
        service["advice"] = _advice(service)
        if suites and (suite := suites.named(service.get("suite"))):
            called = [tool for (tool,) in results.query(_CALLED, [suite.name]).rows]
            service["advice"] += misspelt_tools(suite, called)
    return list(found.values())


def _advice(service: dict[str, Any]) -> list[str]:
    if not service["traces"]:
        return [_REMEDIES[reason] for reason in service["ignored"] if reason in _REMEDIES]
    # What some traces have, and as many lack as lost their root, needs no setting.
    lost = max((n for gap, n in service["gaps"].items() if gap in _ROOT_LOSSES), default=0)
    shares = {name: (service[f"with_{name}"], service[of]) for name, of in _EVIDENCE.items()}
    lacking = [name for name, (has, of) in shares.items() if has + (lost if has else 0) < of]
    # Most stacks also speak the GenAI conventions, whose own setting is the less likely one.
    dialects = sorted(service["dialects"], key=lambda dialect: dialect == "genai")
    advice = []
    if content := [name for name in lacking if name not in ("tokens", "session_id")]:
        hint = next(filter(None, (capture_hint(each, "content") for each in dialects)), None)
        advice.append(f"to record {', '.join(content)}: {hint or 'put them in the trajectory'}")
    if "tokens" in lacking:
        hint = next(filter(None, (capture_hint(each, "tokens") for each in dialects)), None)
        advice.append(f"to record tokens: {hint or 'give each model call its usage'}")
    if "session_id" in lacking:
        advice.append("to join turns into conversations: set gen_ai.conversation.id or session.id")
    codes = [*service["gaps"], *(row["reason_code"] for row in service["undecided"])]
    return advice + list(dict.fromkeys(_REMEDIES[code] for code in codes if code in _REMEDIES))


def print_diagnosis(services: list[dict[str, Any]], form: str) -> None:
    if form == "json":
        print_json({"services": services})
    elif form == "csv":
        columns = ["service", "dialects", "traces", "traces_with_calls"]
        columns += [*(f"with_{name}" for name in _EVIDENCE), "advice"]
        print_records(columns, (dict.fromkeys(columns) | each for each in services), form)
    else:
        for service in services:
            _print_service(service)
        if not services:
            say("No trace has been graded yet.")


def _print_service(service: dict[str, Any]) -> None:
    name = service["service"] or "(no service name)"
    say(f"{name}: {count(service['traces'], 'agent run')}", "bold")
    for reason, traces in service.get("ignored", {}).items():
        say(f"  {count(traces, 'trace')} ignored: {reason}")
    if service["traces"]:
        say(f"  dialects: {', '.join(service['dialects']) or 'none (trajectory files)'}")
        for evidence, of in _EVIDENCE.items():
            part, whole = service[f"with_{evidence}"], service[of]
            rate = share(part, whole, part / whole if whole else None)
            say(f"  {evidence:<11} {rate} of {of.replace('_', ' ')}", "yellow" * (part < whole))
        for gap, traces in service["gaps"].items():
            say(f"  gap {gap}: {count(traces, 'trace')}", "yellow")
        _print_undecided(service["undecided"], service["results"])
    for advice in service["advice"]:
        say(f"  * {advice}")
    say()


def _print_undecided(undecided: list[dict[str, Any]], results: int) -> None:
    if not undecided:
        fine = f"  Of {count(results, 'check result')}, none lacked evidence."
        say(fine if results else "  No check ran on these traces.")
        return
    rows = (
        (
            ".".join(filter(None, (row["scenario_id"], row["assertion_id"]))),
            f"{row['results']:,}/{row['total']:,}",
            row["reason_code"],
            row["example"],
        )
        for row in undecided
    )
    say()
    print_rows(("check", "undecided", "for want of", "example"), rows)
    say()
