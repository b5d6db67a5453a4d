name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Let bubblewrap make namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the workflow tools
        run: >-
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/tools"
          --override-channels --channel conda-forge act actionlint gh shellcheck
      - name: Install the system programs, and run the README's test command
        run: PATH="$PATH:$RUNNER_TEMP/tools/bin" bash .ci/run

  containers:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install what the tests' image is made of, without which they would be skipped
        run: sudo apt-get update -qq && sudo apt-get install -y -qq busybox-static && docker info
      - run: python3 -m venv .venv && .venv/bin/pip install -q nox
      - run: .venv/bin/nox -s tests -- tests/sandboxes -m real
        env:
          DOKIMI_TEST_ENGINE: docker
