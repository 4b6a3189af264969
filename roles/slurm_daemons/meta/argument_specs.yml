---
argument_specs:
  main:
    short_description: Apply the role slurm's plan, first to slurmctld and then to the other hosts
    description: If a daemon will not run on the new configuration, the whole cluster goes back to the old one.
    options: {}
