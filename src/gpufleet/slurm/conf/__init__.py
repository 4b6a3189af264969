"""Slurm's configuration files as text: read them, and tell what they mean."""
