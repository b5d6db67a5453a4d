schema: suite.v1
tasks:
  - id: undo-command
    prompt: Which command do I undo a release with?
    assert: [{type: icontains, value: rewind}]
  - id: freeze
    prompt: After I revert, how do I freeze further releases?
    assert: [{type: icontains, value: anchor}]
  - {id: undo, prompt: Undo the last release., trigger: true}
  - {id: revert, prompt: Revert billing to the previous version., trigger: true}
  - {id: ship, prompt: Ship this build to staging., trigger: false}
  - {id: poem, prompt: Write a poem about herons., trigger: false}
