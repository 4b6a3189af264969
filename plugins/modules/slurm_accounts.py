DOCUMENTATION = """
module: slurm_accounts
short_description: (Internal) Make Slurm's accounts, users and QOS match the inventory
description: Run it on the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  cluster: {type: str, required: true, description: The cluster's name in lower case.}
  qos: {type: dict, default: {}, description: As slurm_accounts_qos.}
  tree: {type: dict, default: {}, description: As slurm_accounts_tree.}
  user_defaults: {type: dict, default: {}, description: As slurm_accounts_user_defaults.}
  prune: {type: bool, required: true, description: As slurm_accounts_prune.}
  users: {type: raw, default: [], description: As base_users. Only their names are read.}
  enforcement: {type: str, description: "The coming AccountingStorageEnforce. Without it, the installed one."}
  allow_stopping_users: {type: bool, required: true, description: As slurm_allow_stopping_users.}
"""
