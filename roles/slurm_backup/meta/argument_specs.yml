---
argument_specs:
  main:
    short_description: Back up Slurm's database and the controller's state on a schedule
    options:
      slurm_backup_folder:
        description: Where the backups go on the controller. Best on storage that outlives the controller.
        type: path
        default: /var/backups/gpufleet
      slurm_backup_schedule:
        description: When to back up, as systemd's OnCalendar. Quote a time of day. Empty turns the schedule off.
        type: str
        default: "03:30"
      slurm_backup_keep:
        description: How many backups to keep.
        type: int
        default: 14
