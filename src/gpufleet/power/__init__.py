"""Switch idle nodes off and on for Slurm. docs/power-saving.md describes it."""
