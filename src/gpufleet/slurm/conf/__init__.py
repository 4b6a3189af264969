"""Parse Slurm's configuration files, and compare what they mean."""
