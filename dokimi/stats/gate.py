"""The sequential test."""

from math import ceil, log, prod
from statistics import fmean

from dokimi.stats.sheet import Decision, Draw, Forecast, Rule, Sheet, Side

SIDES: tuple[Side, Side] = ("reference", "candidate")
STAKES = (0.3, 0.5, 0.7, 0.9)


def _wealth(gains: list[float]) -> float:
    return fmean(prod(1 + stake * gain for gain in gains) for stake in STAKES)


def decide(sheet: Sheet, rule: Rule) -> Decision:
    """Replay the sheet from round 1."""
    last = rule.max_reps or max(ceil(30 / rule.margin / sheet.tasks), rule.min_reps, 4)
    pairs: list[tuple[float | None, float | None]] = []
    for rep in range(1, last + 1):
        reps = range(rep, min(last, max(rep, rule.min_reps)) + 1)
        draws = [Draw(t, side, r) for r in reps for t in range(sheet.tasks) for side in SIDES]
        if wanted := [draw for draw in draws if draw not in sheet.live]:
            return Decision("open", wanted, rep - 1, to_finish=len(wanted))
        for t in range(sheet.tasks):
            pairs.append((sheet.live[Draw(t, "reference", rep)], sheet.live[Draw(t, "candidate", rep)]))
        if rep < min(last, rule.min_reps):
            continue
        least = [(y or 0.0) - (1.0 if x is None else x) for x, y in pairs]
        if _wealth([(x or 0.0) - (1.0 if y is None else y) for x, y in pairs]) >= 25 * rule.share:
            return Decision("fail", rounds=rep)
        if _wealth([(d + rule.margin) / (1 - rule.margin) for d in least]) >= 20:
            gain = _wealth(least) >= 20
            blind = not gain and fmean(x or 0.0 for x, _ in pairs) < rule.margin
            return Decision("blind" if blind else "pass", rounds=rep, gain=gain)
    return Decision("open", rounds=last, to_finish=2 * sheet.tasks)


def forecast(tasks: int, rule: Rule, stored: bool = False) -> Forecast:
    rounds = max(rule.min_reps, ceil(log(20) / rule.margin / tasks))
    return Forecast(2 * tasks * rounds, 4 * tasks * rounds, rounds)
