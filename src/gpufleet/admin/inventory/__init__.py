"""Read the inventory's files, and keep each value as the admin typed it."""
