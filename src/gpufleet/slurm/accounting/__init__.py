"""Slurm's database: its set-up, its accounts, and its backups."""
