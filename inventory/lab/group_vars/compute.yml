---
gpufleet_profile: lab-gpu
