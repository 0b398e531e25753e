"""The `wauc` command."""
