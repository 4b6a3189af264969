"""Pure functions from a job's facts to findings. In doubt they stay silent: a healthy job must get none."""
