"""Collect, parse and judge the health of a node."""
