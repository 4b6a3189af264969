"""This package switches idle nodes off and on for Slurm. See docs/power-saving.md."""
