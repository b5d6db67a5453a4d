"""The options of baselines, their history and the cell store."""

from dataclasses import dataclass
from pathlib import Path

from dokimi.options.declare import count, option, whole

_days = whole(0, 10_000, "a whole number of days")


@dataclass(frozen=True)
class BaselineOptions:
    against: str | None = option(
        None,
        "The stored cells to compare with: baseline, a run id, a result file, latest, branch:NAME,"
        " server:... or none. Default: the baseline, if it is fresh.",
        "WHAT",
    )
    accept: bool = option(False, "With --subject: record it against no skill, not against its old baseline.")
    nightly: int | None = option(
        None, "How many subjects `revalidate` takes. Config: baseline.nightly. Default: 10.", "N", count
    )
    expect_previous: str | None = option(
        None, "Advance only from this record, or from `none`. Default: the one that was planned on.", "RUN_ID"
    )
    squash: bool = option(False, "Replace the baseline branch's commits with one. Every record is kept.")
    html: Path | None = option(None, "Also write the history as a static site.", "DIR", Path)
    prune: int | None = option(
        None, "Delete the cells and runs that are at least this many days old. 0: all.", "DAYS", _days
    )
