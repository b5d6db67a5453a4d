"""Says what a run found: in a terminal, Markdown, JUnit and HTML. Reports never decide anything."""
