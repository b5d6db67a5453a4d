"""What every source of earlier runs offers."""

from typing import Protocol

from dokimi.records.earlier import Gathered
from dokimi.repository.survey import Survey


class Source(Protocol):
    """A module."""

    def gather(self, survey: Survey) -> Gathered | None:
        """None where the source does not apply. It raises where the run must not go on."""
