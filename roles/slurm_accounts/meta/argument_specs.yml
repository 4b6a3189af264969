---
argument_specs:
  main:
    short_description: Make Slurm's accounts, users, QOS and fair share match the inventory
    description: A setting that is left out stays as it is, and null unsets it. See docs/accounting.md.
    options:
      slurm_accounts_qos:
        description: >-
          Each QOS by name, with priority, max_hours, max_gpus, max_gpus_per_job, max_gpus_per_user,
          max_jobs_per_user, max_submitted_jobs_per_user and usage_factor.
        type: dict
        default: {}
      slurm_accounts_tree:
        description: Each account by name, with parent, fairshare, max_gpus, qos, default_qos and users.
        type: dict
        default: {}
      slurm_accounts_user_defaults:
        description: The default account of users who are in several. A new user otherwise gets the first.
        type: dict
        default: {}
      slurm_accounts_prune:
        description: Delete the users, accounts and QOS that the inventory does not name. Their job history stays.
        type: bool
        default: false
