"""Results to findings, as numbers. `summary.summarize` is the way in."""
