"""The HTML report: one file that needs no network."""

from dokimi.reports.html.report import render

__all__ = ["render"]
