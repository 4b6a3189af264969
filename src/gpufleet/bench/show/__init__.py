"""A report as text, JSON, CSV or a web page."""
