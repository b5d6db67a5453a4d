schema: repo_manifest.v1
guidance: {globs: [AGENTS.md]}
hidden: [checks/flag.sh]
tasks:
  - id: dark-mode
    instruction: Add a feature flag called dark-mode.
    grade: sh /tests/flag.sh dark-mode
    solution:
      - {path: solve.sh, content: mkdir -p config/flags && echo default=off > config/flags/dark-mode.flag}
    tags: [smoke]
  - id: new-search
    instruction: Add a feature flag called new-search.
    grade: sh /tests/flag.sh new-search
    solution:
      - {path: solve.sh, content: mkdir -p config/flags && echo default=off > config/flags/new-search.flag}
    tags: [smoke]
  - id: bulk-export
    instruction: Add a feature flag called bulk-export.
    grade: sh /tests/flag.sh bulk-export
    solution:
      - {path: solve.sh, content: mkdir -p config/flags && echo default=off > config/flags/bulk-export.flag}
