import pytest

from dokimi import redaction


@pytest.fixture
def secret(monkeypatch):
    value = "dummy-0123456789-abcdefghij"
    monkeypatch.setenv("EXAMPLE_API_KEY", value)
    redaction._secrets.cache_clear()
    yield value
    redaction._secrets.cache_clear()
