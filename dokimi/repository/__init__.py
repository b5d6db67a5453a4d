"""A repository as data: its trees, rules and subjects, and what a change touches."""
