FUNCTION = "gpufleet.base.homes.apply"

DOCUMENTATION = """
module: homes
short_description: (Internal) Keep the users' homes private
description: Closes the homes that an earlier gpufleet left open to other users, and applies each home_mode. Delegate it
  to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  users: {type: list, elements: dict, required: true, description: As in base_users.}
  shares: {type: list, elements: str, required: true, description: The shared mounts to search for other open homes.}
"""
