# Untested: see docs/operations.md.
FROM python:3.13-slim
RUN --mount=target=/source,readwrite pip install --no-cache-dir /source \
    && useradd --create-home tracegrade \
    && install --directory --owner tracegrade /data
USER tracegrade
ENV TRACEGRADE_DATA=/data TRACEGRADE_SUITE=/suite.yaml TRACEGRADE_HOST=0.0.0.0
VOLUME /data
EXPOSE 4317 4318
ENTRYPOINT ["tracegrade"]
CMD ["serve"]
