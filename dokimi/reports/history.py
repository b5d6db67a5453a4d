"""What `history` prints."""

import time
from collections.abc import Iterator, Sequence

from dokimi.records.history import History, Point
from dokimi.reports.document import Block, Code, Document, Heading, Sentence, Strong, Table, Text, bullets
from dokimi.reports.text import brief, count, percent, signed, usd

_FEW = 3
_TREND = 4


def history_document(histories: Sequence[History], detailed: bool) -> Document:
    """Every record of a few subjects, or a line for each of many."""
    if not histories:
        return [
            Sentence(("There are no baselines yet. ", Code("dokimi record"), " makes them after a merge."))
        ]
    if detailed or len(histories) <= _FEW:
        return [block for history in histories for block in _in_full(history)]
    rows = [
        (
            Code(each.subject),
            " ".join(_marked(point) for point in each.points[-_TREND:]),
            _lift(each.points[-1]),
            usd(each.points[-1].cell_usd),
            _date(each.points[-1].at),
        )
        for each in histories
        if each.points
    ]
    return [
        Heading(f"History of {count(len(histories), 'subject')}"),
        Table(("Subject", "Last scores", "Lift", "Cost a task", "Recorded"), rows, "lrrrl"),
        Sentence(("* marks a change of model. ", Code("--subject ID"), " shows every record.")),
        *bullets([(Code(each.subject), ": ", *line) for each in histories for line in _warnings(each)]),
    ]


def _in_full(history: History) -> Iterator[Block]:
    yield Heading((Code(history.subject), f": {count(len({it.run_id for it in history.points}), 'record')}"))
    several = len({it.run_id for it in history.points}) < len(history.points)
    rows = [
        (
            _date(it.at),
            it.commit[:8],
            percent(it.score),
            _lift(it),
            usd(it.cell_usd),
            _what(it, several or not at),
        )
        for at, it in enumerate(history.points)
    ]
    if rows:
        yield Table(("Date", "Commit", "Score", "Lift", "Cost a task", "What changed"), rows, "llrrrl")
    yield from bullets(list(_warnings(history)))


def _date(at: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


def _marked(point: Point) -> str:
    return "*" * ("model" in point.changed) + percent(point.score)


def _lift(point: Point) -> str:
    return signed(point.lift.estimate) if point.lift else "-"


def _what(point: Point, named: bool) -> Text:
    others = [cause for cause in point.changed if cause != "model"]
    if "model" in point.changed:
        return (Strong(f"model: now {point.model}", "warn"), *(f", {cause}" for cause in others))
    return ", ".join([*([f"on {point.model}"] if named else []), *others]) or "nothing"


def _warnings(history: History) -> Iterator[tuple[str | Strong, ...]]:
    if decline := history.decline:
        fall = f"{count(round(100 * decline.drop), 'point')} over {count(decline.merges, 'merge')}"
        yield (Strong("Slow decline", "bad"), f": {fall} that each passed, since run {decline.since}.")
    if held := history.held:
        where = f": commit {held.commit[:8]} is not the baseline ({held.verdict}). {brief(held.reason)}"
        yield (Strong("Held back", "bad"), where)
    if history.points and (advice := history.points[-1].advice) and advice != "keep":
        yield (Strong(advice.replace("_", " ").capitalize(), "warn"), ", by its last revalidation.")
