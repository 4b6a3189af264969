FUNCTION = "gpufleet.backup.scheduled.configure"

DOCUMENTATION = """
module: slurm_backup
short_description: (Internal) Write the backups' settings on the controller
description: When the settings are new, it makes one backup to test them.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  folder: {type: str, required: true, description: Where the backups go.}
  copy_folder:
    type: str
    default: null
    description: Where a second copy goes. Null means the first share. Empty means none.
  shares: {type: list, elements: str, default: [], description: The shared mounts.}
  cluster: {type: str, required: true, description: The cluster's name.}
  schedule: {type: str, default: "", description: The timer's OnCalendar. Empty means no schedule.}
"""
