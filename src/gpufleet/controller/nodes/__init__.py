"""What the controller knows about each node, and what it decides from that."""
