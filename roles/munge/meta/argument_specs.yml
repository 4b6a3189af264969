---
argument_specs:
  main:
    short_description: Give every host the cluster's munge key
    description: Needs the role slurm before it, which installs munge and finds the host that holds the key.
    options: &options
      munge_key:
        type: str
        default: ""
        no_log: true
        description: >-
          The key in base64, kept in ansible-vault. Empty adopts the key of an existing cluster,
          or makes one that is then kept on the hosts only.
  rotate:
    short_description: Change the munge key of an idle cluster
    options: *options
