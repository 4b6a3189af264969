"""Find benchmark results, and show them as a web page or CSV."""
