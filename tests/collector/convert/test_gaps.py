"""Each loss that a trace reveals hides as little as the remaining spans allow."""

import pytest

from tests.collector.convert.builders import (
    agent,
    asks,
    chat,
    chunk,
    conversion,
    gaps,
    logs,
    loop,
    returns,
    root,
    says,
    span,
    tool,
    trajectory,
    user,
)
from tracegrade.collector.convert import convert

VERIFY = ("call_verify_00001", "verify", {"email": "a@example.com"})
REFUND = ("call_refund_00001", "refund", {"order": "A-1"})
SPANS = loop("Refund", [(VERIFY, {"ok": True}), (REFUND, {"id": "R-1"})], "Done")
ROOT = agent("Refund", "Done")
BLIND = {"gen_ai.response.finish_reasons": ("tool_calls",)}


def test_a_missing_root_after_the_final_answer_hides_only_time_and_tokens():
    run = trajectory(*SPANS)
    assert gaps(run) == {"missing_root": {"duration", "tokens"}}
    assert (run.prompt, run.output, run.duration_ms) == ("Refund", "Done", None)


def test_a_missing_root_without_the_final_answer_proves_the_calls_so_far():
    run = trajectory(*SPANS[:-1])
    assert (run.output, run.gap_hiding("calls").proven_calls, run.gap_hiding("prompt")) == (
        None,
        2,
        None,
    )


def test_a_lone_call_without_tools_may_be_a_side_call():
    run = trajectory(chat(1, [user("Rewrite: fern")], says("fern care")))
    assert {"calls", "prompt", "output"} <= gaps(run)["missing_root"]


def test_a_tool_server_alone_is_not_the_whole_run():
    assert "calls" in gaps(trajectory(tool(1, REFUND, "ok", flags=0x300)))["missing_root"]


def test_a_lost_model_call_leaves_tokens_unknown_and_calls_known():
    run = trajectory(ROOT, *SPANS[1:])
    assert (gaps(run), run.input_tokens, len(run.calls)) == (
        {"missing_model_call": {"tokens"}},
        None,
        2,
    )


def test_nothing_is_known_after_a_model_call_that_gave_no_answer():
    run = trajectory(ROOT, *SPANS[:2])
    assert gaps(run) == {"no_final_answer": {"calls", "tokens"}}
    assert (run.output, run.gap_hiding("calls").proven_calls) == ("Done", 1)


def test_the_answer_to_the_user_does_not_vouch_for_an_earlier_agent():
    helper = agent(name="helper", start=0.1, end=9)
    cut_off = loop("Check her", [(VERIFY, "ok")], "Fine", parent="helper")[:-1]
    run = trajectory(ROOT, helper, *cut_off, chat(10, [user("Refund")], says("Done")))
    assert gaps(run) == {"no_final_answer": {"calls", "tokens"}}
    assert run.gap_hiding("calls").proven_calls == 1


def test_a_result_that_is_returned_as_the_answer_ends_the_run():
    assert trajectory(agent("Refund", '{"ok": true}'), *SPANS[:2]).gaps == []


def test_a_run_that_crashed_has_lost_nothing():
    run = trajectory(agent("Refund", error="boom"), SPANS[0], tool(2, VERIFY, None, error="boom"))
    assert (run.output, run.gaps, run.calls[0].status) == (None, [], "failed")


def test_a_request_without_an_outcome_is_unknown():
    run = trajectory(root(), SPANS[0])
    assert run.calls[0].status == "unknown"
    assert gaps(run) == {"call_without_outcome": {"calls", "tokens", "output"}}


def test_a_run_that_nothing_asked_for_is_a_gap_unless_the_model_could_not_have():
    spans = [ROOT, tool(0.01, ("x", "prefetch", {}), "ok"), *SPANS[:-1]]
    assert gaps(trajectory(*spans, SPANS[-1])) == {"unrequested_call": {"tokens"}}
    offered = {"gen_ai.tool.definitions": [{"name": "verify"}, {"name": "refund"}]}
    heard = [
        user("Refund"),
        asks(VERIFY),
        returns(VERIFY[0], 1),
        asks(REFUND),
        returns(REFUND[0], 2),
    ]
    assert trajectory(*spans, chat(5, heard, says("Done"), extra=offered)).gaps == []


def test_an_agent_without_steps_hides_its_calls():
    assert "calls" in gaps(trajectory(ROOT))["agent_without_steps"]


def test_a_missing_parent_hides_calls_only_without_a_whole_history():
    stray = span("GET", 2, 3, parent="lost")
    assert gaps(trajectory(ROOT, *SPANS, stray)) == {"missing_parent": {"tokens"}}
    assert "calls" in gaps(trajectory(ROOT, SPANS[1], stray))["missing_parent"]


def test_parents_that_form_a_circle_are_missing():
    run = trajectory(
        agent("Hi", "Bye", name="a", parent="b"),
        chat(1, [user("Hi")], says("Bye"), name="b", parent="a"),
    )
    assert (run.prompt, list(gaps(run))) == ("Hi", ["missing_root"])


def test_a_finish_reason_reveals_calls_that_nothing_else_shows():
    run = trajectory(root(), chat(1, None, None, extra=BLIND), chat(2, None, None))
    assert (run.prompt, run.output) == (None, None)
    assert gaps(run)["content_not_captured"] == {"calls", "prompt", "output"}


def test_tool_spans_show_the_calls_when_content_is_off():
    run = trajectory(
        agent(),
        chat(1, None, None, extra=BLIND),
        tool(2, (None, "refund", None), None),
        chat(3, None, None),
    )
    assert gaps(run) == {"content_not_captured": {"prompt", "output"}}


def test_a_blank_prompt_is_not_a_missing_one():
    run = trajectory(agent(" ", "What?"), chat(1, [user(" ")], says("What?")))
    assert (run.prompt, run.gaps) == (" ", [])


def test_redacted_text_is_unknown():
    run = trajectory(agent("__REDACTED__", "[REDACTED]"), tool(1, REFUND, "ok"))
    assert (run.prompt, run.output, gaps(run)) == (
        None,
        None,
        {"redacted_value": {"prompt", "output"}},
    )


def test_a_cut_result_is_taken_from_history():
    run = trajectory(ROOT, SPANS[0], tool(2, VERIFY, '{"ok": tr'), *SPANS[2:])
    assert (run.calls[0].result, run.gaps) == ({"ok": True}, [])


@pytest.mark.parametrize(
    ("opening", "is_cut"),
    [
        ([returns("c0", "ok"), says("Done")], True),
        ([user("Here is a summary of the conversation to date: ...")], True),
        ([says("Hello!")], False),
    ],
)
def test_history_that_starts_midway(opening, is_cut):
    run = trajectory(root(), *loop("Next", [], "Fine", opening))
    assert gaps(run) == ({"history_cut": {"history"}} if is_cut else {})


def test_evicted_attributes_lose_the_start_of_the_history():
    attributes = {
        "llm.input_messages.8.message.role": "user",
        "llm.input_messages.8.message.content": "Next",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Fine",
        "llm.finish_reason": "stop",
    }
    run = trajectory(span("root", 0, 1, attributes, dropped_attributes_count=16))
    assert (run.prompt, run.output) == ("Next", "Fine")
    assert gaps(run) == {"history_cut": {"history"}, "dropped_attributes": set()}


def test_one_span_id_with_two_contents_converts_alike_in_either_order():
    versions = [tool(2, VERIFY, {"ok": True}), tool(2, VERIFY, {"ok": False})]
    one, other = (
        trajectory(ROOT, SPANS[0], *order, *SPANS[2:]) for order in (versions, versions[::-1])
    )
    assert one == other
    assert gaps(one) == {"conflicting_span": {"calls"}}
    assert one.calls[0].status == "unknown"


@pytest.mark.parametrize("end", range(50, 58))
def test_of_two_versions_of_a_span_the_one_that_ended_later_is_kept(end):
    early, late = agent("Refund", "Wait", end=end), agent("Refund", "Done", end=100)
    assert trajectory(early, late).output == trajectory(late, early).output == "Done"


def test_a_collector_that_adds_to_the_resource_causes_no_conflict():
    enriched = agent("Refund", "Done", resource={"service.name": "shop", "host.name": "a"})
    assert trajectory(ROOT, enriched, *SPANS).gaps == []


def test_a_pending_span_is_no_step_but_reveals_a_loss():
    pending = tool(
        2,
        VERIFY,
        None,
        name="pending",
        parent="tool#2",
        extra={"logfire.span_type": "pending_span"},
    )
    assert trajectory(ROOT, pending, *SPANS) == trajectory(ROOT, *SPANS)
    assert "missing_span" in gaps(trajectory(ROOT, pending, SPANS[3]))


def test_retrieval_without_text_hides_the_context():
    def retrieving(documents):
        attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}
        return trajectory(ROOT, span("search", 0.1, 0.2, attributes), *SPANS)

    assert gaps(retrieving([{"id": "d1", "score": 0.9}])) == {"content_not_captured": {"context"}}
    assert retrieving([]).gaps == []
    assert retrieving([{"id": "d1", "content": "Open daily"}]).context == ["Open daily"]


def test_logs_alone_are_no_run():
    assert (
        conversion(logs("chat", (1, "gen_ai.user.message", {"content": "Hi"}))).ignored_reason
        == "logs_without_spans"
    )


def test_equal_messages_in_one_millisecond_are_kept_and_a_resent_batch_is_not():
    said = [("user", "yes"), ("assistant", "Sure?"), ("user", "yes")]
    records = [(1, f"gen_ai.{role}.message", {"content": text}) for role, text in said]
    batch = chunk(logs("chat#1", *records, (2, "gen_ai.choice", {"message": {"content": "Done"}})))
    run = convert("t", [batch, chunk(root()), chunk(chat(1, None, None)), batch]).trajectory
    assert (run.prompt, [turn.prompt for turn in run.history], run.output) == (
        "yes",
        ["yes"],
        "Done",
    )
