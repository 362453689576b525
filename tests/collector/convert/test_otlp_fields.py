"""Fields of OTLP that senders seldom use."""

import pytest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from tests.collector.otlp import builders as otlp
from tracegrade.cli import main
from tracegrade.collector.convert.spans import read_spans
from tracegrade.collector.dialects.common.span import value_of
from tracegrade.collector.otlp import LOGS, split


def read(span, *others):
    chunks = [chunk for request in (otlp.traces(span), *others) for chunk in split(request).chunks]
    [found] = read_spans(chunks).spans.values()
    return found


def test_the_default_ports_are_otlps():
    defaults = {option.name: option.default for option in main.commands["serve"].params}
    assert (defaults["grpc_port"], defaults["http_port"]) == (4317, 4318)


def test_an_index_into_a_table_of_strings_is_an_empty_value():
    assert value_of(AnyValue(string_value_strindex=3)) is None


@pytest.mark.parametrize(
    ("flags", "is_remote"),
    [(0x300, True), (0xFFFFFF01, True), (0x200, False), (0x101, False), (0xFFFFFC00, False)],
)
def test_a_parent_is_remote_only_if_both_flags_say_so(flags, is_remote):
    span = otlp.span(1)
    span.flags = flags
    assert read(span).remote_parent is is_remote


@pytest.mark.parametrize(("name", "is_lost"), [("gen_ai.user.message", True), ("chunk", False)])
def test_dropped_events_are_a_loss_where_events_carry_content(name, is_lost):
    span = otlp.span(1)
    span.dropped_events_count = 1
    span.events.add(name=name)
    assert read(span).dropped is is_lost


def test_an_older_senders_log_record_is_named_by_an_attribute():
    span, logs = otlp.span(1), LOGS.request()
    records = logs.resource_logs.add().scope_logs.add().log_records
    record = records.add(trace_id=span.trace_id, span_id=span.span_id)
    record.attributes.add(key="event.name").value.string_value = "gen_ai.choice"
    assert [event.name for event in read(span, logs).events] == ["gen_ai.choice"]
