"""How an option is declared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str
    parse: Callable[[str], object]
    choices: Sequence[str] | None
    shape: Literal["switch", "value", "list"]


def option(
    default: T,
    help: str,
    metavar: str = "",
    parse: Callable[[str], object] = str,
    choices: Sequence[str] | None = None,
) -> T:
    """A default of False makes a switch; an empty tuple makes a flag that can be repeated."""
    shape: Literal["switch", "value", "list"] = (
        "switch" if default is False else "list" if default == () else "value"
    )
    return field(default=default, metadata={"option": Option(help, metavar, parse, choices, shape)})


def whole(least: int, most: int, what: str = "a whole number") -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ValueError(f"needs {what} from {least} to {most}")
        return int(text)

    return parse


count = whole(1, 10_000)


def repetitions(text: str) -> int:
    return 1 if text == "auto" else count(text)


def dollars(text: str) -> float:
    if not math.isfinite(amount := float(text.removeprefix("$"))) or amount < 0:
        raise ValueError("needs an amount of 0 or more")
    return amount


def names(group: "type[DataclassInstance]") -> tuple[str, ...]:
    return tuple(each.name for each in fields(group))
