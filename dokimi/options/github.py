"""The options of `assess --init`, and of the verbs that reach GitHub."""

from dataclasses import dataclass

from dokimi.options.declare import option


@dataclass(frozen=True)
class InitOptions:
    init: bool = option(False, "Write the config, the policy and the workflow files. Overwrites nothing.")


@dataclass(frozen=True)
class PullOptions:
    """Taken by `fetch` and `publish`."""

    pr: int | None = option(None, "The pull request. Default: that of the workflow's event.", "N", int)


@dataclass(frozen=True)
class PublishOptions:
    no_comment: bool = option(False, "Leave no comment on the pull request.")
