"""OTLP over HTTP and gRPC. A request is acknowledged only after the sink has made it durable."""

from tracegrade.collector.receivers.grpc_receiver import start_grpc
from tracegrade.collector.receivers.http_receiver import otlp_routes
from tracegrade.collector.receivers.intake import (
    MAX_REQUEST_BYTES,
    Overloaded,
    Receipt,
    Sink,
    Tally,
    no_tally,
)

__all__ = [
    "MAX_REQUEST_BYTES",
    "Overloaded",
    "Receipt",
    "Sink",
    "Tally",
    "no_tally",
    "otlp_routes",
    "start_grpc",
]
