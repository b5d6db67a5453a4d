"""Every option, declared once. Flags, invoke arguments, action inputs and the reference derive from this."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal, TypeVar, cast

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


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10_000:
        raise ValueError("needs a whole number from 1 to 10000")
    return int(text)


def repetitions(text: str) -> int:
    return 1 if text == "auto" else count(text)


def dollars(text: str) -> float:
    if not math.isfinite(amount := float(text.removeprefix("$"))) or amount < 0:
        raise ValueError("needs an amount of 0 or more")
    return amount


@dataclass(frozen=True)
class Options:
    repo: Path | None = option(None, "The repository. Default: the current one.", "DIR", Path)
    out_dir: Path | None = option(
        None, "Where verbs read and write their files. Default: .dokimi/out in the repository.", "DIR", Path
    )
    json: bool = option(False, "Print exactly one cli_output.v1 object.")
    target: tuple[str, ...] = option((), "Narrow to a kind: skill, repo, docs, or catalog ROOT.", "TARGET")
    flow: str | None = option(None, "The flow that this verb is a step of. Default: pr-check.", "FLOW")
    config: Path | None = option(
        None, "The config. Default: .github/dokimi/config.yaml, then .dokimi/config.yaml.", "FILE", Path
    )
    changed_from: str | None = option(None, "The base ref. Default: the default branch.", "REF")
    head: str | None = option(None, "The candidate. Default: the working tree, with its edits.", "REF")
    mode: str = option(
        "auto",
        "check: free steps only. run: insist on credentials. auto: call a model where one is needed.",
        choices=("auto", "check", "run"),
    )
    plan: str | None = option(
        None,
        "smoke (the default) rules out a 20-point drop on the smoke tasks; full, 10 points on all.",
        choices=("smoke", "full"),
    )
    subject: tuple[str, ...] = option((), "Only these subjects, by id, name or glob.", "ID")
    task: tuple[str, ...] = option((), "Only these tasks, by id or glob.", "ID")
    model: tuple[str, ...] = option((), "The models to measure on. Config: plan.models.", "PROVIDER/MODEL")
    judge: str | None = option(None, "The judge. Config: plan.judge. Default: the first model.", "MODEL")
    harness: str | None = option(None, "The agent. Config: plan.harness. Default: builtin.", "NAME")
    command: str | None = option(None, "The agent of the exec harness. Config: plan.command.", "COMMAND")
    sandbox: str | None = option(
        None,
        "Where commands run. Config: plan.sandbox. Default: auto.",
        choices=("auto", "bubblewrap", "docker", "podman", "none"),
    )
    reps: int | None = option(None, "The least repetitions to draw. Config: plan.reps.", "N", repetitions)
    max_reps: int | None = option(None, "The most repetitions to draw. Config: plan.max_reps.", "N", count)
    max_usd: float | None = option(
        None, "The run's cap. It can lower the config's cap, never raise it.", "USD", dollars
    )
    concurrency: int | None = option(
        None, "The most model calls in flight. Config: plan.concurrency. Default: adaptive.", "N", count
    )
    fresh: bool = option(False, "Draw every cell again, whatever the cell store holds.")
    cache_dir: Path | None = option(
        None, "The cell store. Default: DOKIMI_CACHE_DIR, then the user's cache folder.", "DIR", Path
    )
    allow_empty: bool = option(False, "Accept a filter that selects no task.")
    allow_unsupported: bool = option(False, "Give a verdict although some tasks cannot be run here.")
    self_check: bool = option(
        False, "Show that an untouched workspace fails each task and its known solution passes."
    )


OPTIONS = {each.name: cast(Option, each.metadata["option"]) for each in fields(Options)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def words(name: str, value: object) -> list[str]:
    """The arguments that give an option this value."""
    if value is None or value is False:
        return []
    if value is True:
        return [flag(name)]
    values = [str(each) for each in (value if isinstance(value, tuple | list) else [value])]
    if name == "target":
        return values
    return [
        word
        for each in values
        for word in ([f"{flag(name)}={each}"] if each.startswith("-") else [flag(name), each])
    ]


def argv(options: Options, names: Sequence[str]) -> list[str]:
    """The arguments that set the named options, where they differ from their defaults."""
    plain = Options()
    changed = (name for name in names if getattr(options, name) != getattr(plain, name))
    return [word for name in changed for word in words(name, getattr(options, name))]
