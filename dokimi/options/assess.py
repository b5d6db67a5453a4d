"""The options of `assess`."""

from dataclasses import dataclass

from dokimi.options.declare import count, option


@dataclass(frozen=True)
class AssessOptions:
    history: int | None = option(
        None, "Preview what the gate would have done with the last N merges.", "N", count
    )
