schema: suite.v1
tasks:
  - id: staging-server
    prompt: What is the staging server called?
    assert:
      - {type: icontains, value: Heron}
  - id: billing-database
    prompt: What is the billing database called?
    assert:
      - {type: icontains, value: Walnut}
  - id: build-robot
    prompt: What is the build robot called?
    assert:
      - {type: icontains, value: Pepper}
  - id: release-branch
    prompt: What is the release branch called?
    assert:
      - {type: icontains, value: Maple}
