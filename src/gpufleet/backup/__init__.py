"""This package backs up and restores Slurm's database, slurmctld's state and gpufleet's state."""
