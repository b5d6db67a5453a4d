"""Free second looks: at what a repository's suites could show, at its history, and at a finished run."""
