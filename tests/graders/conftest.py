import pytest

from dokimi import redaction
from dokimi.sandboxes import choose, open_sandbox


@pytest.fixture(scope="session")
def sandbox():
    return open_sandbox(choose("auto")) or pytest.skip("no sandbox works on this machine")


@pytest.fixture
def secret(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-dummy-5f2a91c07be34d68a1")
    redaction._secrets.cache_clear()
    yield "sk-dummy-5f2a91c07be34d68a1"
    redaction._secrets.cache_clear()
