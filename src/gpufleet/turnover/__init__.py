"""Retire a node, or put new hardware in its place."""
