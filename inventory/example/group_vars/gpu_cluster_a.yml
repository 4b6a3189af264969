---
gpufleet_profile: h100x8
