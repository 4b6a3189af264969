"""Set up Slurm's database, and keep its accounts as the inventory describes them."""
