---
argument_specs:
  main:
    short_description: Back up Slurm's database and state, and gpufleet's records, on a schedule
    options:
      slurm_backup_folder:
        description: Where the backups go on the controller.
        type: path
        default: /var/backups/gpufleet
      slurm_backup_copy_folder:
        description: >-
          Where a second copy goes, on storage that survives the loss of the controller. If unset, it is
          .gpufleet-backups/CLUSTER on the first of base_shared_mounts. Empty means no second copy.
        type: str
      slurm_backup_schedule:
        description: When to back up, as systemd's OnCalendar. Empty turns the schedule off.
        type: str
        default: "03:30"
      slurm_backup_keep:
        description: How many backups to keep, in each of the two folders.
        type: int
        default: 14
