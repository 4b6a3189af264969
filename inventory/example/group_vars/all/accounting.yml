---
# Limits and QOS bind only with slurm_enforce_accounts, which also refuses the jobs of users who have no account.
slurm_accounts_qos:
  debug: { priority: 100, max_hours: 1, max_gpus_per_user: 16 }

slurm_accounts_tree:
  research: { fairshare: 100, qos: [normal, debug], default_qos: normal, users: [user1] }
