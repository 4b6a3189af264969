---
argument_specs:
  main:
    short_description: Apply the role slurm's plan, first to slurmctld and then to the other hosts
    description: If a daemon refuses the new configuration, the whole cluster returns to the old one.
    options: {}
