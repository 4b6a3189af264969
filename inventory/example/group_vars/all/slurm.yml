---
# See docs/slurm.md. All of this is optional.
slurm_cluster_name: example

slurm_partitions:
  train:
    groups: [gpu_cluster_a, gpu_cluster_b]
    default: true
    settings: {MaxTime: "28-00:00:00"}
  cpu:
    groups: [cpu]
    settings: {MaxTime: "2-00:00:00"}

# Any key of slurm.conf. gpufleet's own are in roles/slurm/files/slurm.conf.yml, and null removes one.
slurm_settings:
  MaxArraySize: 10000
