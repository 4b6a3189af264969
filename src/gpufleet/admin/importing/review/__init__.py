"""Warn about the original files, and check that the inventory means the same to Slurm."""
