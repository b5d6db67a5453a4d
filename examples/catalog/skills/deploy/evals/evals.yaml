schema: suite.v1
tasks:
  - id: staging
    prompt: Which command do I deploy to staging with?
    assert: [{type: icontains, value: "--pond"}]
  - id: production
    prompt: Which command do I deploy to production with?
    assert: [{type: icontains, value: "--ocean"}]
  - {id: ship, prompt: Ship this build to staging., trigger: true}
  - {id: go-live, prompt: Deploy the billing service., trigger: true}
  - {id: undo, prompt: Undo the last release., trigger: false}
  - {id: bread, prompt: Give me a recipe for rye bread., trigger: false}
