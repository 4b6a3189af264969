"""Read the files that a site has, and refuse what Slurm could not read either."""
