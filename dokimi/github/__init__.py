"""GitHub: approvals, what earlier workflow runs left, what is posted back, and the workflow files."""
