"""From a survey of the repository to a plan: what to measure, on what, and at what price."""
