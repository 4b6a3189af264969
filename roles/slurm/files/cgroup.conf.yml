---
# gpufleet's settings for cgroup.conf. To change or add a key, set it in slurm_cgroup_settings in the inventory.
# To remove one, set it to null there.

# A job can use only the cores, GPUs and memory that it was given, and no swap.
ConstrainCores: "yes"
ConstrainDevices: "yes"
ConstrainRAMSpace: "yes"
ConstrainSwapSpace: "yes"
