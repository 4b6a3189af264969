"""Find libraries and publish their modulefiles."""
