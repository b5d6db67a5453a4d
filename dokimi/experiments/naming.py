"""Readable names that are safe as folders, artifacts and shell words."""

import re
from collections import Counter
from collections.abc import Iterable

from dokimi.records.base import digest

_LONGEST = 28


def slugs(names: Iterable[str]) -> dict[str, str]:
    """A slug for each name. One that is cut short, or that two names would share, ends in a hash."""
    plain = {name: "-".join(re.findall("[a-z0-9]+", name.lower())) for name in names}
    users = Counter(plain.values())
    return {
        name: slug
        if slug and len(slug) <= _LONGEST and (users[slug] == 1 or slug == name)
        else f"{slug[: _LONGEST - 7].rstrip('-')}-{digest(name)[:6]}".lstrip("-")
        for name, slug in plain.items()
    }
