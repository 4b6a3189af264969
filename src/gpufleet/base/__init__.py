"""Set up what every host needs before Slurm: shared mounts, users, host names and privacy. Check its NVIDIA driver."""
