"""Copies of public repositories, which are not ours to ship.

DOKIMI_TEST_CORPUS names a folder with one OWNER__NAME folder for each, and SOURCES.tsv, which lists them.
"""

import csv
import os
from pathlib import Path

import pytest

_GIVEN = os.environ.get("DOKIMI_TEST_CORPUS", "")
CORPUS = Path(_GIVEN).resolve()
FOLDERS = sorted(CORPUS.glob("*/")) if _GIVEN else []
ROWS = (
    list(csv.DictReader((CORPUS / "SOURCES.tsv").read_text().splitlines(), delimiter="\t")) if _GIVEN else []
)
needs_corpus = pytest.mark.skipif(not _GIVEN, reason="DOKIMI_TEST_CORPUS is not set")
