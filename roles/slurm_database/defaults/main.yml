---
slurm_database_name: slurm_acct_db
slurm_database_user: slurm
slurm_database_password: ""
slurm_database_adopt: false
slurm_database_settings: {}  # any key of slurmdbd.conf; gpufleet's settings are in vars/main.yml
slurm_database_bind_address: 127.0.0.1
slurm_database_buffer_pool_mb: 4096
