"""The flows: each a list of verbs, written once for `dokimi`, nox, invoke and the workflows."""

from dataclasses import dataclass

from dokimi.verbs import COMMON, VERBS


@dataclass(frozen=True)
class Flow:
    help: str
    verbs: tuple[str, ...]


FLOWS = {
    "pr-check": Flow(
        "Did this change make the agent worse?",
        ("validate", "plan", "run", "compare", "gate", "share", "report"),
    ),
    "measure": Flow(
        "Does this skill help at all? `run --subject ID` does the same.",
        ("validate", "plan", "run", "compare", "gate", "share", "report"),
    ),
}

COMMANDS = {name: each.help for name, each in (FLOWS | VERBS).items()}


def verbs_of(command: str) -> tuple[str, ...]:
    return FLOWS[command].verbs if command in FLOWS else (command,)


def options_of(command: str) -> list[str]:
    names = [*(name for verb in verbs_of(command) for name in VERBS[verb].options), *COMMON]
    return [name for name in dict.fromkeys(names) if not (name == "flow" and command in FLOWS)]
