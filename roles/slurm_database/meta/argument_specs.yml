---
argument_specs:
  main:
    short_description: Run MariaDB and slurmdbd on the controller
    description: Expects Slurm's packages, its SlurmUser and a running munge, as playbooks/slurm.yml sets them up.
    options:
      slurm_database_name:
        description: The database that holds the job history.
        type: str
        default: slurm_acct_db
      slurm_database_user:
        description: The MariaDB user that slurmdbd logs in as, from localhost only.
        type: str
        default: slurm
      slurm_database_password:
        description: That user's password, from ansible-vault. If empty, the one in slurmdbd.conf stays, or one is generated.
        type: str
        default: ""
      slurm_database_adopt:
        description: Take over a slurmdbd.conf or a database that gpufleet did not create. A copy of the file is kept.
        type: bool
        default: false
      slurm_database_settings:
        description: Any other slurmdbd.conf keys, such as PurgeJobAfter. A null value removes a key.
        type: dict
        default: {}
      slurm_database_bind_address:
        description: Where MariaDB listens. Slurm needs only the loopback address.
        type: str
        default: 127.0.0.1
      slurm_database_buffer_pool_mb:
        description: InnoDB's cache in MiB. Memory is used as the database grows.
        type: int
        default: 4096
