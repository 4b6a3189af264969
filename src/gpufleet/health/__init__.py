"""Collect, parse and judge the health of a node. Start at checks.py, which lists the checks."""
