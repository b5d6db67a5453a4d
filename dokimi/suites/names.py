"""What a path's name says about it."""

import re

_ENTRY = re.compile(
    r"""(?: (?:.*[-_.])? evals? (?:[-_.](?:queries|set|cases|suite|tasks|triggers?))?
          | (?:.*[-_.])? (?:triggers?|quality|routing) [-_] (?:tests?|queries|set)
          | promptfooconfig.* | evaluations | case
        ) \.(?:json|ya?ml) | task\.toml""",
    re.VERBOSE,
)
# Elsewhere, a triggers.json or an eval-criteria.yaml is as likely to be part of a skill.
_ENTRY_AMONG_EVALS = re.compile(r"(?:^|[-_.])(?:evals?|triggers?|suite)[-_.]")
_EVALS_FOLDER = re.compile(r"(?:^|/)(?:evals?|evaluations?|tests?|testing|benchmarks?)(?:/|$)")
_BY_PRODUCT = re.compile(
    r"(?:^|[-_.])(?:results?|reports?|metadata|schema|grading|benchmark|timing|summary|scores?|baseline)[-_.]"
)
_ASIDE = re.compile(
    r"(?:^|/)(?:files|_*fixtures?_*|testdata|test[-_]data|assets|inputs?|outputs?|\.?results?|reports?|runs"
    r"|transcripts|snapshots?|workspace|iteration-[^/]*|with(?:out)?_skill|node_modules)/"
)
DATA_SUFFIXES = (".json", ".yaml", ".yml", "task.toml", "prompt.md")


def is_suite_path(path: str) -> bool:
    """Whether this could be the entry file of a suite. Only its content can tell for sure."""
    if not path.endswith(DATA_SUFFIXES):
        return False
    folder, _, name = path.lower().rpartition("/")
    if name == "prompt.md":
        return "/evals/" in f"/{folder}"
    likely = _ENTRY.fullmatch(name) or (_ENTRY_AMONG_EVALS.search(name) and _EVALS_FOLDER.search(folder))
    return bool(likely) and not (name.endswith(".md") or is_by_product(name) or folder.endswith("/workflows"))


def is_by_product(name: str) -> bool:
    """Whether a file is named as the results of a past run are."""
    return bool(_BY_PRODUCT.search(name))


def is_aside(path: str) -> bool:
    """Whether a path from a suite's folder leads among fixtures or past results."""
    return bool(_ASIDE.search(path))
