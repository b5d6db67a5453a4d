"""Each subject's score, lift and cost over time, from the baseline branch as it was last fetched."""

from contextlib import suppress
from fnmatch import fnmatchcase

import msgspec

from dokimi.baselines.history import load_histories
from dokimi.baselines.shelf import Shelf, branch_of
from dokimi.errors import InfraError, InputError
from dokimi.records.history import History
from dokimi.records.output import CliOutput, completed
from dokimi.repository.survey import Survey
from dokimi.verbs.context import Context

_PATIENCE = 30


def main(context: Context) -> CliOutput:
    options, histories = context.options, _histories(context)
    output = completed()
    if options.html:
        from dokimi.reports.html.site import write_site

        write_site(histories, options.html)
        output["artifacts"]["site"] = str(options.html.resolve() / "index.html")
    if options.json:
        output["history"] = msgspec.to_builtins(histories)
    if context.speaks:
        from dokimi.reports import terminal
        from dokimi.reports.history import history_document

        terminal.print_document(history_document(histories, detailed=bool(options.subject)))
        if options.html:
            context.say(f"Wrote {output['artifacts']['site']}.")
    return output


def _histories(context: Context) -> list[History]:
    patterns = context.options.subject
    branch = branch_of(Survey(context.git, context.options, compares=False))
    if branch and branch.tip() is None:
        with suppress(InfraError):
            branch.fetch(_PATIENCE)
    shelf = Shelf(context.git, branch.tip() if branch else None)
    histories = load_histories(shelf, lambda key: not patterns or any(_names(it, key) for it in patterns))
    for pattern in patterns:
        if not any(_names(pattern, each.subject) for each in histories):
            message = f"No subject {pattern} has a baseline. `dokimi history` lists those that do."
            raise InputError("empty_selection", message, "--subject")
    return histories


def _names(pattern: str, subject: str) -> bool:
    """A removed subject keeps its history, so the tree cannot say which names there are."""
    pattern, name = pattern.rstrip("/"), subject.partition("/")[2]
    return fnmatchcase(subject, pattern) or fnmatchcase(name, pattern) or pattern.endswith(f"/{name}")
