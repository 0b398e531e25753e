"""Every metric, on one sorted core that serves NumPy and torch."""
