"""Replay a cluster's history of faults under one long training, to see what restarts gain."""
