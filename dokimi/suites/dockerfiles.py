"""Dockerfiles that need no build: an image, a working folder, variables, and files copied there."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field

_HARMLESS = {"LABEL", "MAINTAINER", "CMD", "EXPOSE"}


@dataclass
class Recipe:
    image: str = ""
    workdir: str = ""
    env: dict[str, str] = field(default_factory=dict)
    copies: list[tuple[str, str]] = field(default_factory=list)
    """Each source, and its destination: absolute if a WORKDIR came first, and ending in `/` for a folder."""
    plain: bool = True
    """False if only a build could give this environment."""


def read_dockerfile(text: str) -> Recipe:
    recipe = Recipe()
    lines = (line.strip() for line in text.split("\n"))
    joined = "\n".join(line for line in lines if line and not line.startswith("#")).replace("\\\n", " ")
    for line in filter(None, joined.split("\n")):
        word, *rest = line.split(None, 1)
        if word.upper() in _HARMLESS:
            continue
        try:
            _apply(recipe, word.upper(), "".join(rest))
        except (ValueError, RecursionError):
            recipe.plain = False
    recipe.plain &= recipe.image not in ("", "scratch") and recipe.workdir != "/"
    return recipe


def _apply(recipe: Recipe, instruction: str, rest: str) -> None:
    if instruction not in ("FROM", "WORKDIR", "ENV", "COPY") or "$" in rest or "<<" in rest:
        raise ValueError(instruction)
    words = [str(word) for word in json.loads(rest)] if rest.startswith("[") else shlex.split(rest)
    words = [word for word in words if not re.match("--(platform|chown|link)", word)]
    if instruction == "FROM" and words and not recipe.image:
        recipe.image = words[0]
    elif instruction == "WORKDIR" and len(words) == 1:
        recipe.workdir = posixpath.normpath(posixpath.join(recipe.workdir or "/", words[0]))
    elif instruction == "ENV" and words:
        pairs = (
            [word.split("=", 1) for word in words] if "=" in words[0] else [[words[0], " ".join(words[1:])]]
        )
        recipe.env |= dict(pairs)
    elif instruction == "COPY" and len(words) > 1 and not words[0].startswith("--"):
        *sources, to = words
        folder = len(sources) > 1 or to.endswith("/") or posixpath.basename(to) in (".", "..")
        to = posixpath.normpath(posixpath.join(recipe.workdir, to)) + "/" * folder
        recipe.copies += [(source, to) for source in sources]
    else:
        raise ValueError(instruction)
