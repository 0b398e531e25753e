"""The inner problems, one a file: each chooses thresholds for one cost."""
