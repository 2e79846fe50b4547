import pytest

from talkway_client import backoff


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY_S", 0.04)
    monkeypatch.setattr(backoff, "LONGEST_DELAY_S", 0.4)
