"""The inventory as files, and the report."""
