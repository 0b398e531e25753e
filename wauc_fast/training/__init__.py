"""SACCL, and what a real training run needs around it."""
