import pytest

from dokimi.server.database import Database
from tests.server.serving import Server


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "server") as started:
        yield started


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "data") as opened:
        yield opened
