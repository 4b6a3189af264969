"""Check the inventory, write Slurm's configuration from it, and decide whether a run is safe."""
