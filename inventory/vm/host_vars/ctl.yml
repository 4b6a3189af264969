---
gpufleet_profile: vm-cpu
# The kernel's log and its RoCE port are gpu1's.
health_skip: [kernel-log, ports]
