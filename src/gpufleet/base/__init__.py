"""What every host needs before Slurm: shared mounts, users, host names, open ports and a driver."""
