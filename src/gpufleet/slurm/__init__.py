"""This package has all code that talks to Slurm or writes its configuration."""
