---
# Watch `gpufleet status` for a week or so. When you agree with what it would drain, turn this on.
health_service_drain: false
