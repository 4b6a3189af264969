---
gpufleet_profile: cpu
