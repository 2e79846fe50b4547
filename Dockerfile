FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/talkway
RUN /opt/talkway/bin/pip install --no-cache-dir --constraint constraints.txt ".[mcp,otel,postgres]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home --home-dir /data talkway
COPY --from=build /opt/talkway /opt/talkway
ENV PATH=/opt/talkway/bin:$PATH
USER 10001
# talkway.toml is read from here, and SQLite keeps its file here.
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["talkway"]
CMD ["serve", "--host", "0.0.0.0"]
