"""Intervals for a difference of mean scores."""

from math import log, sqrt
from statistics import fmean

from dokimi.records.verdict import Interval
from dokimi.stats.sheet import Rule, Sheet


def difference(a: list[list[float]], b: list[list[float]]) -> Interval | None:
    """A 95% interval for mean(b) - mean(a), over the tasks that have both."""
    both = [(x, y) for x, y in zip(a, b) if x and y]
    if not both:
        return None
    estimate = fmean(fmean(y) - fmean(x) for x, y in both)
    half = sqrt(log(40) / 2 * sum(1 / len(x) + 1 / len(y) for x, y in both)) / len(both)
    return Interval(estimate, max(-1.0, estimate - half), min(1.0, estimate + half))


def effect(sheet: Sheet, rule: Rule) -> Interval | None:
    sides: dict[str, list[list[float]]] = {
        s: [[] for _ in range(sheet.tasks)] for s in ("reference", "candidate")
    }
    for draw, score in sheet.live.items():
        if score is not None:
            sides[draw.side][draw.task].append(score)
    return difference(sides["reference"], sides["candidate"])
