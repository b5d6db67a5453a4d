"""Gitignore-style globs."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from dokimi.errors import InputError
from dokimi.repository.tree import Tree, join

_WILDCARD = re.compile(r"[*?]|\[.*\]|\\.")


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Tests a path from the root. A glob that matches a folder matches all that it holds."""
    lines = tuple(glob.replace("./", "/", 1) if glob.startswith("./") else glob for glob in globs)
    if not lines:
        return lambda path: False
    # Most paths lack the longest plain part of every glob, which is far quicker to see.
    plain = (max(_WILDCARD.split(line.strip()), key=len).strip("/") for line in lines if line[:1] != "!")
    likely = re.compile("|".join(map(re.escape, plain))).search
    return lambda path: likely(path) is not None and _compiled(lines)(path)


@lru_cache(maxsize=256)
def _compiled(lines: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except (ValueError, re.error) as error:
        raise InputError("bad_glob", f"A glob in {list(lines)} is not valid: {error}") from error


def literal(path: str) -> str:
    """The gitignore-style glob that matches just this path."""
    escaped = re.sub(r"([*?\[\]\\]|^[!#]| $)", r"\\\1", path)
    return escaped if "/" in path else f"/{escaped}"


def stem(glob: str) -> str:
    """The folder that a glob names before its first wildcard."""
    glob = join(".", glob.lstrip("/"))
    wild = _WILDCARD.search(glob)
    return (glob[: wild.start()].rpartition("/")[0] or ".") if wild else glob


def expand(tree: Tree, glob: str) -> list[str]:
    """The files and folders that a glob names from the root, as a shell would list them."""
    found = ["."]
    for part in join(".", glob.lstrip("/")).removesuffix("/**").split("/"):
        folders = [real for path in found if (real := tree.target(path))]
        if part == "**":
            found = folders
            for folder in found:
                paths = (join(folder, name) for name in tree.children(folder))
                found.extend(path for path in paths if path not in tree.entries)
        elif wild := _WILDCARD.search(part):
            found = [
                join(folder, name)
                for folder in folders
                for name in tree.children(folder, part[: wild.start()])
                if fnmatchcase(name, part)
            ]
        else:
            found = [path for folder in folders if tree.exists(path := join(folder, part))]
    return sorted(set(found))
