schema: suite.v1
tasks:
  - id: upload-limit
    prompt: What is the upload limit?
    assert: [{type: contains, value: "250"}]
  - id: request-timeout
    prompt: What is the request timeout?
    assert: [{type: contains, value: "45"}]
  - id: log-retention
    prompt: What is the log retention?
    assert: [{type: contains, value: "19"}]
  - id: backup-retention
    prompt: What is the backup retention?
    assert: [{type: contains, value: "13"}]
