"""These benchmarks measure our own overhead. Run them with `python -m evaluation.speed [GROUP...]`."""
