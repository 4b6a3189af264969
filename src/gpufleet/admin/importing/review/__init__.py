"""What the admin should know about the original, and whether the inventory means the same."""
