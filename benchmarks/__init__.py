"""Speed benchmarks (`pytest benchmarks`) and experiments (`python -m benchmarks.NAME`)."""
