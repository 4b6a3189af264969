"""Small tools that every package uses. They know nothing of Slurm or GPUs."""
