"""This package retires nodes, and replaces their hardware."""
