"""Metrics by enumeration, in exact fractions wherever the answer is rational.

Each takes `validate` so that its signature matches `wauc_fast`. The oracle always checks.
"""
