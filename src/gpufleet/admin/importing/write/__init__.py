"""Write the inventory's files, and the report."""
