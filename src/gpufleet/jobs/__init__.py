"""This package records what jobs do, and finds out why a job is slow or has failed."""
