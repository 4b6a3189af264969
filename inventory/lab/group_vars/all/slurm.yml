---
slurm_cluster_name: lab
slurm_settings:
  # Each container stands for a larger node than the machine that it runs on.
  SlurmdParameters: config_overrides
