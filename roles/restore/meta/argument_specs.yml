---
argument_specs:
  main:
    short_description: Restore Slurm's database, and if asked the controller's state, from a backup
    options:
      restore_from:
        description: A backup's name in slurm_backup_folder, or its path on the controller. Left out, the choices are listed.
        type: str
        default: ""
      restore_overwrite:
        description: Replace a database that holds finished jobs or accounts. It is backed up first.
        type: bool
        default: false
      restore_state:
        description: Also restore slurmctld's state, which holds the queue, the drains and the reservations.
        type: bool
        default: false
      restore_discard_jobs:
        description: Restore the state even though jobs are, or may be, in the queue. Those newer than the backup are lost.
        type: bool
        default: false
