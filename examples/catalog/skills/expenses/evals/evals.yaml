schema: suite.v1
tasks:
  - id: travel
    prompt: Which form do I claim travel expenses on?
    assert: [{type: icontains, value: T-41}]
  - id: meal
    prompt: Which form do I claim meal expenses on?
    assert: [{type: icontains, value: M-17}]
  - {id: taxi, prompt: I have taxi receipts to claim., trigger: true}
  - {id: lunch, prompt: How do I get a refund for a meal with a client?, trigger: true}
  - {id: ship, prompt: Ship this build to staging., trigger: false}
  - {id: sum, prompt: What is 17 times 41?, trigger: false}
