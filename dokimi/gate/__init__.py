"""From cells to verdicts. Everything here is computed from a plan and a result, with no I/O."""
