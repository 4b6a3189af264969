"""Replay a job history under several idle timeouts: read, simulate, recommend, show."""
