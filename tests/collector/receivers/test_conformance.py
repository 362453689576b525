"""What OTLP promises a sender, over gRPC, HTTP protobuf and HTTP JSON alike."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc import code_pb2
from google.rpc.error_details_pb2 import BadRequest, RetryInfo

from tests.collector.otlp import builders as otlp
from tests.collector.receivers.transports import TIMEOUT, TRANSPORTS, running
from tracegrade.collector.otlp import LOGS, TRACES
from tracegrade.collector.receivers import Overloaded

LIMIT = 10_000


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def client(transport, receivers):
    return transport(receivers)


@pytest.fixture(scope="module")
def limited():
    with running(max_request_bytes=LIMIT) as receivers:
        yield receivers


def detail(status, message_type):
    [packed] = status.details
    unpacked = message_type()
    assert packed.Unpack(unpacked)
    return unpacked


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    "sent",
    [otlp.rich_traces(), otlp.logs(otlp.log_record(event_name="gen_ai.choice"))],
    ids=["traces", "logs"],
)
def test_a_request_is_stored_whole_and_acknowledged(client, sink, sent, compressed):
    answer = client.send(sent, compressed)
    assert answer.outcome == "ok"
    assert not answer.message.HasField("partial_success")
    assert [otlp.request_of(chunk) for chunk in sink.chunks] == [sent]
    assert sink.chunks[0].trace_id == otlp.trace_id(1).hex()


@pytest.mark.parametrize("signal", [TRACES, LOGS], ids=["traces", "logs"])
def test_an_empty_request_succeeds(client, sink, signal):
    assert client.send(signal.request())[:2] == ("ok", signal.response())
    assert sink.calls == 0


def test_a_span_is_kept_whatever_its_sampled_flag(client, sink):
    client.send(otlp.traces(otlp.span(1, flags=0x100), otlp.span(2, flags=0x101)))
    assert len(sink.chunks) == 2


def test_a_repeat_gives_the_same_bytes_on_any_transport(receivers, sink):
    for transport in TRANSPORTS * 2:
        transport(receivers).send(otlp.rich_traces())
    assert len(sink.chunks) == 6
    assert len(set(sink.chunks)) == 1


def test_the_answer_waits_for_the_sink_and_other_requests_do_not(client, sink):
    storing, stored = threading.Event(), threading.Event()
    sink.before_storing = lambda chunks: (storing.set(), stored.wait(TIMEOUT))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(client.send, otlp.traces(otlp.span()))
        assert storing.wait(TIMEOUT)
        assert client.send(TRACES.request()).outcome == "ok"
        assert not held.done()
        stored.set()
        assert held.result().outcome == "ok"


def test_many_senders_at_once_are_all_served(client, sink):
    with ThreadPoolExecutor(30) as pool:
        answers = list(pool.map(client.send, (otlp.traces(otlp.span(n)) for n in range(30))))
    assert {answer.outcome for answer in answers} == {"ok"}
    assert len({chunk.trace_id for chunk in sink.chunks}) == 30


def test_invalid_spans_are_a_partial_success(client, sink, caplog):
    bad = [otlp.span(trace_id=bytes(16)), otlp.span(span_id=b"\1\2")]
    answer = client.send(otlp.traces(*bad, otlp.span()))
    assert answer.outcome == "ok"
    assert answer.message.partial_success.rejected_spans == 2
    assert "valid span id" in answer.message.partial_success.error_message
    assert "valid trace id" in caplog.text
    assert [otlp.request_of(chunk) for chunk in sink.chunks] == [otlp.traces(otlp.span())]


def test_log_records_outside_a_trace_are_a_partial_success(client, sink):
    answer = client.send(otlp.logs(otlp.log_record(trace_id=b""), otlp.log_record()))
    assert answer.message.partial_success.rejected_log_records == 1
    assert len(sink.chunks) == 1


@pytest.mark.parametrize(
    "spoil",
    [lambda body: body[:-3], lambda body: body.replace(b"span 1", b"span \xff")],
    ids=["cut", "not UTF-8"],
)
def test_what_cannot_be_decoded_is_refused_for_good(client, sink, caplog, spoil):
    answer = client.send_body(spoil(client.encode(otlp.traces(otlp.span()))))
    assert answer.outcome == "undecodable"
    assert answer.message.code == code_pb2.INVALID_ARGUMENT
    assert detail(answer.message, BadRequest).field_violations[0].description
    assert answer.message.message in caplog.text
    assert sink.calls == 0


@pytest.mark.parametrize(("levels", "outcome"), [(31, "ok"), (32, "undecodable")])
def test_maps_nest_31_deep(client, levels, outcome):
    request = otlp.traces(otlp.span())
    value = otlp.spans_of(request)[0].attributes.add(key="k").value
    for _ in range(levels):
        value = value.kvlist_value.values.add(key="k").value
    value.string_value = "leaf"
    assert client.send(request).outcome == outcome


def test_a_batch_over_four_mebibytes_is_taken(client, sink):
    prompt = [otlp.text_attribute("prompt", "x" * 10_000)]
    batch = otlp.traces(*(otlp.span(n, attributes=prompt) for n in range(512)))
    assert client.send(batch).outcome == "ok"
    assert len(sink.chunks) == 512


@pytest.mark.parametrize("compressed", [False, True])
def test_the_size_limit_holds_also_after_decompression(transport, limited, compressed):
    limited.sink.reset()
    client = transport(limited)
    answer = client.send(otlp.traces(otlp.span(name="x" * LIMIT)), compressed)
    assert answer.outcome == "too large"
    assert not {"retry-after", "google.rpc.retryinfo-bin"} & answer.headers.keys()
    assert limited.sink.calls == 0
    assert client.send(otlp.traces(otlp.span(name="x" * (LIMIT - 500))), compressed).outcome == "ok"


@pytest.mark.parametrize("failure", [Overloaded("the disk is full"), KeyError("private detail")])
def test_a_failing_sink_asks_for_a_short_wait_and_the_retry_is_stored(client, sink, failure):
    sink.failures.append(failure)
    request = otlp.traces(otlp.span())
    answer = client.send(request)
    assert answer.outcome == "retry"
    assert detail(answer.message, RetryInfo).retry_delay.seconds == 1
    if trailer := answer.headers.get("google.rpc.retryinfo-bin"):
        assert RetryInfo.FromString(trailer).retry_delay.seconds == 1
    else:
        assert answer.headers["retry-after"] == "1"
    assert client.send(request).outcome == "ok"
    assert len(sink.chunks) == 1


def test_only_an_overload_is_explained_to_the_sender(client, sink, caplog):
    sink.failures += [Overloaded("the disk is full"), KeyError("private detail")]
    request = otlp.traces(otlp.span())
    assert client.send(request).message.message == "the disk is full"
    assert "private detail" not in client.send(request).message.message
    assert "private detail" in caplog.text


def test_damage_is_refused_or_stored_and_never_breaks_the_receiver(client):
    rng, whole = random.Random(1), client.encode(otlp.rich_traces())
    outcomes = {client.send_body(otlp.damage_bytes(whole, rng)).outcome for _ in range(100)}
    assert outcomes == {"ok", "undecodable"}


def test_each_request_is_tallied_once_with_what_became_of_its_spans(client, sink):
    sent = otlp.traces(otlp.span(1), otlp.span(2), otlp.span(3, span_id=bytes(8)))
    sink.failures.append(Overloaded("full"))
    client.send(sent)
    client.send(sent)
    client.send_body(b"\xff")
    assert sink.receipts == [(TRACES, 503, 0, 3, 0), (TRACES, 200, 2, 1, 0), (TRACES, 400, 0, 0, 0)]
