"""Show a report as text or JSON."""
