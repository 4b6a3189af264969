"""Run a suite of benchmarks as Slurm jobs, and act on the verdict."""
