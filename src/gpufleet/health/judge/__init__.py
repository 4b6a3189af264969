"""The checks: pure functions from what was seen, and what is expected, to findings."""
