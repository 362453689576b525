"""Home-made instrumentation, described by a suite."""

import pytest
from pydantic import ValidationError

from tests.collector.convert.builders import (
    agent,
    calls,
    chat,
    conversion,
    root,
    says,
    span,
    tool,
    trajectory,
    user,
)
from tracegrade.collector.convert import SpanMapping

MAPPING = SpanMapping(
    prompt="app.question",
    output=["app.reply", "app.text"],
    session_id="app.chat",
    tool_spans="tool.*",
    args="arg.*",
    result="app.result",
    error="app.failed",
)
TURN = root(
    attributes={"app.question": "Refund", "app.text": "Done", "app.chat": 42, "channel": "web"}
)


def test_mapped_names_give_a_whole_trajectory():
    run = trajectory(
        TURN,
        span(
            "tool.verify",
            1,
            2,
            {"arg.email": "a@example.com", "app.result": {"ok": True}, "app.failed": False},
        ),
        span("tool.refund", 3, 4, {"arg.amount": 5, "app.failed": "card expired"}),
        span("database", 3.1, 3.2),
        mapping=MAPPING,
    )
    assert (run.prompt, run.output, run.session_id, run.gaps) == ("Refund", "Done", "42", [])
    assert calls(run) == [
        ("verify", {"email": "a@example.com"}, {"ok": True}, "succeeded"),
        ("refund", {"amount": 5}, None, "failed"),
    ]
    assert run.calls[1].error_message == "card expired"
    assert run.metadata["channel"] == "web"
    assert not {"app.question", "arg.email"} & run.metadata.keys()


def test_without_the_mapping_the_trace_is_no_agent_run():
    assert conversion(TURN).ignored_reason == "no_agent_spans"


def test_a_mapped_turn_without_calls_is_complete():
    run = trajectory(TURN, mapping=MAPPING)
    assert (run.calls, run.gaps) == ([], [])


def test_a_prompt_that_looks_like_json_stays_as_it_was_written():
    assert (
        trajectory(root(attributes={"app.question": '{"a": 1}'}), mapping=MAPPING).prompt
        == '{"a": 1}'
    )


def test_a_mapping_adds_to_a_convention():
    mapping = SpanMapping(prompt="raw", tool="action", result="outcome")
    run = trajectory(
        agent("Be brief: Hi", "Hello", extra={"raw": "Hi"}),
        tool(1, ("c1", "find", {}), None, extra={"outcome": 5}),
        span("step", 2, 3, {"action": "log", "outcome": "ok"}),
        chat(4, [user("Be brief: Hi")], says("Hello")),
        mapping=mapping,
    )
    assert (run.prompt, [(call.tool, call.result) for call in run.calls]) == (
        "Hi",
        [("find", 5), ("log", "ok")],
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "nothing is mapped"),
        ({"tool_spans": "*.*"}, "more than one"),
        ({"promt": "a"}, "promt"),
    ],
)
def test_mistakes_are_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        SpanMapping(**given)
