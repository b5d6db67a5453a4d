"""Checks on what the harness noted about a cell. The judge's own usage is no part of it."""

from dokimi.graders.base import Attempt, Seen, within
from dokimi.records.tasks import Assertion


def cost(assertion: Assertion, attempt: Attempt) -> Seen:
    usd = attempt.output.usage.usd
    return Seen(within(usd, assertion.min, assertion.max), f"it cost ${usd:.4f}")


def latency(assertion: Assertion, attempt: Attempt) -> Seen:
    seconds = attempt.output.seconds
    return Seen(within(seconds, assertion.min, assertion.max), f"it took {seconds:.2f} s")


def tokens(assertion: Assertion, attempt: Attempt) -> Seen:
    count = attempt.output.usage.tokens
    return Seen(within(count, assertion.min, assertion.max), f"it used {count:,} tokens")


def skill_loaded(assertion: Assertion, attempt: Attempt) -> Seen:
    loaded = attempt.output.loaded
    found = _bare(assertion.value) in map(_bare, loaded)
    return Seen(found, f"it loaded {', '.join(loaded) or 'no skill'}")


def _bare(name: str) -> str:
    """Some agents call a plugin's skill `plugin:skill`."""
    return name.rpartition(":")[2].casefold()
