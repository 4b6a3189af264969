"""Everything that talks to Slurm or writes its configuration."""
