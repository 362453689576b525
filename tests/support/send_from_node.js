// Exports one span with Node's own exporter to the URL given, and exits 0 if it was taken.
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { BasicTracerProvider } = require("@opentelemetry/sdk-trace-base");

const attributes = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "from_node" };
const span = new BasicTracerProvider().getTracer("agent").startSpan("tool", { attributes });
span.end();
new OTLPTraceExporter({ url: process.argv[2] }).export([span], (result) => process.exit(result.code));
