"""Turns arguments into `Options`, the same way behind every front door."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from dokimi import __version__
from dokimi.cli.flows import COMMANDS, FLOWS, options_of
from dokimi.errors import InputError
from dokimi.options import OPTIONS, Options, flag, words
from dokimi.verbs import VERBS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError("bad_usage", f"{message} (see `{self.prog} --help`)")


def _checked(name: str) -> Callable[[str], object]:
    def parse(text: str) -> object:
        try:
            return OPTIONS[name].parse(text)
        except ValueError as error:
            raise InputError("bad_usage", f"{flag(name)} {text}: {error}", flag(name)) from error

    return parse


def parse(command: str, arguments: Sequence[str]) -> Options:
    if command not in COMMANDS:
        raise InputError("bad_usage", f"There is no command {command!r}. Choose from {', '.join(COMMANDS)}.")
    return _parse(command, options_of(command), arguments)


def parse_inputs(inputs: Mapping[str, str]) -> Options:
    """The action's inputs, which carry the names of the flags. An empty one is not given."""
    arguments: list[str] = []
    for name, option in OPTIONS.items():
        if not (value := inputs.get(flag(name).removeprefix("--"), "")):
            continue
        if option.shape == "switch" and value not in ("true", "false"):
            raise InputError("bad_usage", f"{flag(name)} is true or false, not {value!r}.", flag(name))
        if option.shape == "switch":
            arguments += words(name, value == "true")
        elif name == "target":
            arguments += value.split(maxsplit=1)
        else:
            parts = value.splitlines() if option.shape == "list" else [value]
            arguments += [f"{flag(name)}={part}" for part in parts if part.strip()]
    return _parse("pr-check", list(OPTIONS), arguments)


def _parse(command: str, names: Sequence[str], arguments: Sequence[str]) -> Options:
    parser = _Parser(
        prog=f"dokimi {command}",
        description=COMMANDS[command],
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name in names:
        option = OPTIONS[name]
        if name == "target":
            parser.add_argument(name, nargs="*", metavar=option.metavar, help=option.help)
        elif option.shape == "switch":
            parser.add_argument(flag(name), action="store_true", help=option.help)
        else:
            parser.add_argument(
                flag(name),
                action="append" if option.shape == "list" else "store",
                type=_checked(name),
                choices=FLOWS if name == "flow" else option.choices,
                metavar=option.metavar or None,
                help=option.help,
            )
    given = vars(parser.parse_intermixed_args(arguments))
    for name in given:
        if name == "target":
            given[name] = tuple(given[name])
        elif OPTIONS[name].shape == "list":
            given[name] = tuple(part.strip() for each in given[name] for part in each.split(","))
    return Options(**given)


def overview() -> str:
    lines = [f"dokimi {__version__}: a pull-request gate for Agent Skills and agent guidance", ""]
    lines += ["usage: dokimi COMMAND [--help] [OPTIONS]"]
    for title, names in (("flows", FLOWS), ("verbs", VERBS)):
        lines += ["", f"{title}:", *(f"  {name:<12}{COMMANDS[name]}" for name in names)]
    return "\n".join(lines)
