---
gpufleet_state_root: /var/lib/gpufleet
