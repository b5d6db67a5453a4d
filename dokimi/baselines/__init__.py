"""What earlier runs left: baselines, their history, and spend."""
