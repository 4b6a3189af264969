---
slurm_accounts_qos: {}
slurm_accounts_tree: {}
slurm_accounts_user_defaults: {}
slurm_accounts_prune: false
