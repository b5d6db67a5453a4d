# Written by `nox -s generate`. Publishes what a job of your own has found.
name: dokimi-publish

on:
  workflow_call:
    inputs:
      pr:
        description: "The pull request. Default: that of the workflow's event."
        type: string
      head:
        description: "With pr: the full SHA of its commit. An event of a pull request names its own."
        type: string
      no-comment:
        description: "Leave no comment on the pull request."
        type: boolean
      status-name:
        description: "The name of the commit status. Default: dokimi."
        type: string
      download:
        description: "The artifact of an earlier job, to go on from. A glob merges several."
        type: string
      runs-on:
        description: The label of the runners.
        type: string
        default: ubuntu-24.04

permissions: {}

jobs:
  publish:
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 20
    permissions:
      contents: read
      statuses: write # the required check
      pull-requests: write # the comment
    steps:
      - if: job.workflow_sha != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: dokimi
          persist-credentials: false
      - id: dokimi
        uses: ./dokimi # zizmor: ignore[self-repository] Enterprise Server, act and actionlint lack $/.
        with:
          only: publish
          download: ${{ inputs.download }}
          pr: ${{ inputs.pr }}
          head: ${{ inputs.head }}
          no-comment: ${{ inputs.no-comment }}
          status-name: ${{ inputs.status-name }}
