FUNCTION = "gpufleet.backup.restore.restore"

DOCUMENTATION = """
module: slurm_restore
short_description: (Internal) Restore parts of a backup on the controller
description: Running jobs continue.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  folder:
    type: str
    default: ""
    description: The folder of the backups. Empty means the one in the controller's settings.
  backup: {type: str, default: "", description: A backup's name or path. If empty the task fails and lists them.}
  overwrite: {type: bool, required: true, description: As restore_overwrite.}
  database: {type: bool, required: true, description: As restore_database.}
  state: {type: bool, required: true, description: As restore_state.}
  health: {type: bool, required: true, description: As restore_health.}
  benchmarks: {type: bool, required: true, description: As restore_benchmarks.}
  discard_jobs: {type: bool, required: true, description: As restore_discard_jobs.}
"""
