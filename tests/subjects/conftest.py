import pytest

from dokimi.sandboxes import SANDBOXES
from tests.sandboxes.conftest import engine  # noqa: F401


@pytest.fixture
def bubblewrap():
    if problem := SANDBOXES["bubblewrap"].problem():
        pytest.skip(problem)
