---
slurm_database_buffer_pool_mb: 256

slurm_accounts_qos:
  urgent: { priority: 100, max_hours: 4, max_gpus_per_user: 8, usage_factor: 2 }

slurm_accounts_tree:
  research: { fairshare: 3, qos: [normal, urgent], default_qos: normal, users: [user1] }
  students: { fairshare: 1, users: [user2] }

# A container shares its host's boot id, but its first process is new after a reboot.
maintenance_boot_time_command: cut -d ' ' -f 22 /proc/1/stat
