"""A pull-request gate for Agent Skills and agent guidance."""

__version__ = "0.1.0"
