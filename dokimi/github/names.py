"""The names that the workflow files and the code agree on."""

STATUS = "dokimi"
"""The commit status that a repository requires."""

GUARDED = "dokimi-model"
"""The environment whose required reviewers approve a commit."""
TRUSTED = "dokimi-trusted"
"""The environment of model jobs that need no further approval."""

WORKFLOW = ".github/workflows/dokimi.yml"
FORKS_WORKFLOW = ".github/workflows/dokimi-forks.yml"
MODEL_JOBS = ("model-run", "record", "revalidate", "shard", "agent", "judge")

RESERVED = "dokimi-reserved"
"""The artifact that a job leaves before it may spend."""
SPENT = "dokimi-spent"
"""The artifact that it leaves afterwards."""

DEPENDABOT = "dependabot[bot]"


def run_artifact(pr: int) -> str:
    return f"dokimi-pr-{pr}"


def waiver_artifact(pr: int, sha: str) -> str:
    return f"dokimi-waiver-{pr}-{sha}"
