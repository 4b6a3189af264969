"""How agents and commands talk to the controller's service."""
