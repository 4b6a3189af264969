---
gpufleet_profile: vm-gpu
health_service_interval_s: 5
