import pytest

from tests.tracing.receiver import over_http


@pytest.fixture(autouse=True)
async def otlp(monkeypatch):
    """The receiver that each node of the test sends to. It outlives them."""
    async with over_http() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        yield receiver
    ids = [span.id for span in receiver.spans]
    assert len(ids) == len(set(ids)), "A span was sent twice."
