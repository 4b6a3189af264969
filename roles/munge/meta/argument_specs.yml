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
          The key in base64, kept in ansible-vault. If empty, an existing cluster keeps its key,
          and a new cluster gets a random key that is stored only on the hosts.
  rotate:
    short_description: Change the munge key of an idle cluster
    options: *options
