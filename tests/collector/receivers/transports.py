"""Both receivers on real sockets, and one client interface over the three ways to reach them."""

import gzip
import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import grpc
from google.protobuf import json_format
from google.rpc.status_pb2 import Status

from tests.collector.otlp.builders import as_json
from tracegrade.collector.otlp import LOGS, TRACES
from tracegrade.collector.receivers import otlp_routes, start_grpc
from tracegrade.collector.receivers.http_server import http_server

HOST = "127.0.0.1"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
TIMEOUT = 20


class RecordingSink:
    def __init__(self):
        self.reset()

    def reset(self):
        self.chunks, self.calls = [], 0
        self.failures, self.receipts = [], []
        self.before_storing = lambda chunks: None

    def __call__(self, chunks):
        self.calls += 1
        if self.failures:
            raise self.failures.pop(0)
        self.before_storing(chunks)
        self.chunks += chunks


class Receivers(NamedTuple):
    sink: RecordingSink
    http_port: int
    grpc_port: int


@contextmanager
def running(max_connections=100, **limits):
    sink = RecordingSink()
    limits["tally"] = lambda receipt: sink.receipts.append(receipt)
    web = http_server(otlp_routes(sink, **limits), max_connections=max_connections)
    # Connections queue on a listening socket, so nothing has to wait for the server's start.
    listener = socket.create_server((HOST, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    http_port = listener.getsockname()[1]
    thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
    thread.start()
    rpc, grpc_port = start_grpc(sink, HOST, 0, max_connections=max_connections, **limits)
    try:
        yield Receivers(sink, http_port, grpc_port)
    finally:
        rpc.stop(0).wait()
        web.should_exit = True
        thread.join()


class Answer(NamedTuple):
    outcome: str
    message: Any
    """The export response, or the google.rpc.Status of a refusal if there is one."""
    headers: dict


class Transport:
    def send(self, request, compressed=False):
        signal = TRACES if isinstance(request, TRACES.request) else LOGS
        return self.send_body(self.encode(request), signal, compressed)

    def encode(self, request):
        return request.SerializeToString()


HTTP_OUTCOMES = {200: "ok", 400: "undecodable", 413: "too large", 503: "retry"}
GRPC_OUTCOMES = {
    grpc.StatusCode.INVALID_ARGUMENT: "undecodable",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "too large",
    grpc.StatusCode.UNAVAILABLE: "retry",
}


def connect(receivers):
    return closing(http.client.HTTPConnection(HOST, receivers.http_port, timeout=TIMEOUT))


def http_request(receivers, body, headers, path="/v1/traces", method="POST"):
    with connect(receivers) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, dict(response.getheaders()), response.read()


class HttpProtobuf(Transport):
    media_type = PROTOBUF

    def __init__(self, receivers):
        self.receivers = receivers

    def send_body(self, body, signal=TRACES, compressed=False):
        headers = {"Content-Type": self.media_type}
        if compressed:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        status, headers, body = http_request(self.receivers, body, headers, f"/v1/{signal.name}")
        assert headers["content-type"] == self.media_type
        message = self.decode(body, signal.response if status == 200 else Status)
        return Answer(HTTP_OUTCOMES[status], message, headers)

    def decode(self, body, message_type):
        return message_type.FromString(body)


class HttpJson(HttpProtobuf):
    media_type = JSON

    def encode(self, request):
        return json.dumps(as_json(request)).encode()

    def decode(self, body, message_type):
        return json_format.Parse(body, message_type())


class Grpc(Transport):
    def __init__(self, receivers):
        self.target = f"{HOST}:{receivers.grpc_port}"

    def send_body(self, body, signal=TRACES, compressed=False):
        compression = grpc.Compression.Gzip if compressed else None
        with grpc.insecure_channel(self.target, [("grpc.enable_http_proxy", 0)]) as channel:
            export = channel.unary_unary(f"/{signal.grpc_service}/Export")
            try:
                reply = export(body, timeout=TIMEOUT, compression=compression)
            except grpc.RpcError as error:
                trailers = dict(error.trailing_metadata())
                details = trailers.get("grpc-status-details-bin")
                return Answer(
                    GRPC_OUTCOMES[error.code()], details and Status.FromString(details), trailers
                )
        return Answer("ok", signal.response.FromString(reply), {})


TRANSPORTS = [Grpc, HttpProtobuf, HttpJson]
