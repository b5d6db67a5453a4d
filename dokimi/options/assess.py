"""The options of `assess`."""

from dataclasses import dataclass

from dokimi.options.declare import count, option


@dataclass(frozen=True)
class AssessOptions:
    history: int | None = option(
        None, "Preview what the gate would have done with the last N merges.", "N", count
    )
    noise: bool = option(
        False, "Run a subject against itself, to show its noise and the price of a verdict. Paid."
    )
