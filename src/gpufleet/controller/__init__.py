"""The service gpufleet-controller. It takes the agents' reports, and drains and resumes nodes. Start with loop.py."""
