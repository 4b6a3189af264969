"""Record what jobs do, and find out why a job is slow or has failed."""
