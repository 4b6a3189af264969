FUNCTIONS = {
    "list_jobs": "gpufleet.backup.rebuild.list_jobs",
    "begin": "gpufleet.backup.rebuild.begin",
    "load_database": "gpufleet.backup.rebuild.load_database",
    "list_drains": "gpufleet.controller.saved_drains.list_drains",
    "load_files": "gpufleet.backup.rebuild.load_files",
    "finish": "gpufleet.backup.rebuild.finish",
}

DOCUMENTATION = """
module: rebuild_step
short_description: (Internal) Run one step of rebuilding a lost controller from a backup
description: Run V(list_jobs) on the compute nodes, and the other steps on the new controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [list_jobs, begin, load_database, list_drains, load_files, finish]
    description: The step. Each other option names the steps that read it.
  backup: {type: str, default: "", description: "begin: a backup's name or path. Empty means the newest."}
  folder: {type: str, description: "begin: as slurm_backup_folder."}
  copy_folder: {type: str, default: null, description: "begin: as slurm_backup_copy_folder."}
  shares: {type: list, elements: str, description: "begin: as base_shared_mounts."}
  cluster: {type: str, description: "begin: as slurm_cluster_name."}
  release: {type: list, elements: int, description: "begin: the release of Slurm that the controller gets."}
  settings: {type: dict, description: "begin: the keys of slurm.conf that the step needs."}
  jobs: {type: list, elements: dict, description: "begin: what list_jobs returned on each node."}
  discard_jobs: {type: bool, description: "begin: as restore_discard_jobs."}
  database: {type: str, description: "load_database: as slurm_database_name."}
  files: {type: dict, description: "load_files: the text of each of Slurm's files."}
  drains: {type: dict, description: "load_files: what list_drains returned."}
  kept_files: {type: list, elements: str, default: [], description: "load_files: as slurm_keep_files."}
"""

REQUIRED_IF = [
    ("step", "begin", ["folder", "shares", "cluster", "release", "settings", "jobs", "discard_jobs"]),
    ("step", "load_database", ["database"]),
    ("step", "load_files", ["files", "drains"]),
]
