"""A replay as text, JSON and a plot."""
