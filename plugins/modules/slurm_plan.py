DOCUMENTATION = """
module: slurm_plan
short_description: (Internal) Render Slurm's files, and refuse an unsafe change
description: Needs each host's survey in slurm_host. Returns the plan for the later tasks. Delegate it to the
  controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  replace_foreign_files: {type: bool, required: true, description: As slurm_replace_foreign_config.}
  allow_job_loss: {type: bool, required: true, description: As slurm_allow_job_loss.}
  allow_stopping_users: {type: bool, required: true, description: As slurm_allow_stopping_users.}
  adopt_database: {type: bool, required: true, description: As slurm_database_adopt.}
  pam_admin_groups: {type: list, elements: str, required: true, description: As slurm_pam_admin_groups.}
  uid: {type: int, required: true, description: As slurm_uid.}
  packages: {type: dict, default: {}, description: As slurm_packages.}
  pmix: {type: bool, required: true, description: As slurm_pmix.}
  rebuilds: {type: bool, default: false, description: The controller gets its state from a backup in this run.}
  hosts_get_renamed: {type: bool, required: true, description: The role base sets the host names in this run.}
"""
