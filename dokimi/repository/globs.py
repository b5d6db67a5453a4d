"""Gitignore-style globs."""

from collections.abc import Callable, Iterable


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Tests a path from the root. A glob that matches a folder matches all that it holds."""
    lines = [glob.replace("./", "/", 1) if glob.startswith("./") else glob for glob in globs]
    if not lines:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines).match_file
