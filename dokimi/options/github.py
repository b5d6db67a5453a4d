"""The options of `assess --init`, and of the verbs that reach GitHub."""

from dataclasses import dataclass

from dokimi.options.declare import option


@dataclass(frozen=True)
class InitOptions:
    init: bool = option(False, "Write the config, the policy and the workflow files. Overwrites nothing.")
    forks: bool = option(False, "With --init: add the workflow that checks forks' pull requests.")
    reusable: bool = option(False, "With --init: write short workflows that call dokimi's reusable ones.")
    action_ref: str | None = option(
        None, "With --init: the commit of dokimi to pin. Default: that of this copy.", "OWNER/REPO@SHA"
    )


@dataclass(frozen=True)
class PullOptions:
    """Taken by `fetch` and `publish`."""

    pr: int | None = option(None, "The pull request. Default: that of the workflow's event.", "N", int)
    waive: str | None = option(
        None, "Accept the commit as it is, for this reason. Only in a workflow run started by hand.", "REASON"
    )


@dataclass(frozen=True)
class PublishOptions:
    no_comment: bool = option(False, "Leave no comment on the pull request.")
    status_name: str | None = option(None, "The name of the commit status. Default: dokimi.", "NAME")
