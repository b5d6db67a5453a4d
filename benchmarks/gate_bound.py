"""The most that any rule could do about one halved task among many that score 0 or 1.

Each task is a stopping problem: draw a cell on either arm, clear the task, or convict it. Put a price, in
cells, on a catch and on a false conviction, and backward induction gives the least that any rule can lose.
Every price then bounds the catches that a budget can buy. The rule is told the scenario's chances, draws one
cell at a time, and spends nothing on the suite's mean, so a real gate does worse.
"""

from functools import cache
from itertools import product
from math import comb

_CHANCES = ((0.98, 0.65), (0.03, 0.1), *((0.35 + 0.57 * (k + 0.5) / 25, 0.01) for k in range(25)))
"""What a task of `gate_scenarios.binary` passes with, and how likely that is."""
_FALSE_FAILS = 0.02
_FALSE_FAIL_PRICE = 30
_CATCH_PRICES = (4, 4.5, 5, 6, 7, 8, 9, 10)
_HORIZON = 24
"""A task with this many cells is judged rightly for nothing, which can only flatter the rule."""


@cache
def _if_unharmed(won: int, lost: int) -> float:
    return sum(share * chance**won * (1 - chance) ** lost for chance, share in _CHANCES)


@cache
def _loss(price: float, won: int, lost: int, now_won: int, now_lost: int) -> float:
    """The least loss from these reference and candidate cells on, weighted by the chance of drawing them."""
    unharmed = _if_unharmed(won + now_won, lost + now_lost)
    prize = price * 0.98**won * 0.02**lost * 0.49**now_won * 0.51**now_lost
    if won + lost + now_won + now_lost == _HORIZON:
        return -prize
    if prize <= unharmed:
        return 0.0
    reference = _loss(price, won + 1, lost, now_won, now_lost) + _loss(
        price, won, lost + 1, now_won, now_lost
    )
    candidate = _loss(price, won, lost, now_won + 1, now_lost) + _loss(
        price, won, lost, now_won, now_lost + 1
    )
    return min(0.0, _FALSE_FAIL_PRICE * unharmed - prize, unharmed + min(reference, candidate))


def _floor(price: float, tasks: int, stored: int) -> float:
    """No rule's mean cells on a harmless edit are under this, plus `tasks * price` times its catch rate."""
    known = max(1, stored)
    after_round_one = sum(
        comb(known, won) * _loss(price, won, known - won, now_won, 1 - now_won)
        for won, now_won in product(range(known + 1), (0, 1))
    )
    return tasks * ((1 if stored else 2) + after_round_one) - _FALSE_FAIL_PRICE * _FALSE_FAILS


def most_caught(cells: float, tasks: int, stored: int) -> float:
    return min((cells - _floor(price, tasks, stored)) / (tasks * price) for price in _CATCH_PRICES)


def fewest_cells(caught: float, tasks: int, stored: int) -> float:
    return max(_floor(price, tasks, stored) + tasks * price * caught for price in _CATCH_PRICES)
