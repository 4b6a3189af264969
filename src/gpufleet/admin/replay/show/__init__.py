"""Show a replay as text, JSON or a plot."""
