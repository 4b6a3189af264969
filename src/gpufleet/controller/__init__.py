"""The service gpufleet-controller. It alone drains and resumes nodes."""
