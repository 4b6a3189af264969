"""The service gpufleet-agent on each node. It checks the node and reports to gpufleet-controller."""
