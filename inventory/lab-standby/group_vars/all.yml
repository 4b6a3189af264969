---
# /home is the lab's only share.
gpufleet_state_root: /home/.gpufleet
slurm_settings:
  SlurmdParameters: config_overrides
  StateSaveLocation: /home/.slurmctld
  SlurmctldTimeout: 20 # Slurm's default is 120
