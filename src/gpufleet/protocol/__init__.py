"""How agents and commands talk to gpufleet-controller."""
