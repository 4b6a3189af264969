"""The acceptance test, which a new or repaired node must pass before it takes users' jobs."""
