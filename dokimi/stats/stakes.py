"""How much to stake on a pass. Any choice made from earlier rounds is valid; a good one saves cells."""

from functools import lru_cache
from math import log1p, sqrt

from dokimi.stats.evidence import PASS_BAR

_STEPS = 16
_CHOICES = tuple(1 / (1 + 2 ** (-step / 2)) for step in range(-14, 10))
_USUAL_SPREAD = 0.135
"""How often two cells of a task that scores 0 or 1 disagree."""


@lru_cache(maxsize=256)
def _growth(steps: int, margin: float) -> tuple[float, ...]:
    """What each stake wins from a difference of so many steps."""
    return tuple(log1p(stake * (margin + steps / _STEPS) / (1 - margin)) for stake in _CHOICES)


class Noise:
    """How far apart the two cells of a pair have been."""

    def __init__(self) -> None:
        self._sizes = [0.0] * (_STEPS + 1)
        self._graded = False
        self._total = self._absolute = self._squares = 0.0

    def add(self, difference: float, graded: bool) -> None:
        self._sizes[round(abs(difference) * _STEPS)] += 1
        self._graded |= graded
        self._total += difference
        self._absolute += abs(difference)
        self._squares += difference**2

    def _expected(self) -> list[float]:
        """Imagined pairs keep a quiet start from being trusted, until partial scores explain it."""
        imagined = 0.5 if self._graded else 8
        sizes = self._sizes.copy()
        sizes[0] += imagined * (1 - _USUAL_SPREAD)
        sizes[-1] += imagined * _USUAL_SPREAD
        return sizes

    def variance(self) -> float:
        sizes = self._expected()
        return sum(count * (size / _STEPS) ** 2 for size, count in enumerate(sizes)) / sum(sizes)

    def stake(self, margin: float, tasks: int) -> float:
        """The stake that wins most from such pairs, but no more than a round this large has use for.

        They are taken to fall either way alike, as for a harmless edit, unless a gain stands out.
        """
        lean = max(0.0, self._total - 1.2 * sqrt(self._squares)) / (self._absolute + 0.1)
        totals = [0.0] * len(_CHOICES)
        for size, count in enumerate(self._expected()):
            if count:
                rows = zip(totals, _growth(size, margin), _growth(-size, margin), strict=True)
                totals = [total + count * ((1 + lean) * up + (1 - lean) * down) for total, up, down in rows]
        return min(_CHOICES[totals.index(max(totals))], 3 * PASS_BAR / tasks * (1 - margin) / margin)
