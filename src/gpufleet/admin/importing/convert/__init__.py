"""Say in the inventory's words what the files say."""
