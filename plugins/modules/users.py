FUNCTION = "gpufleet.base.users.apply"

DOCUMENTATION = """
module: users
short_description: (Internal) Create users and groups
description: Creates the users and groups that are missing, in one SSH command. It removes none.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  users: {type: list, elements: dict, required: true, description: As in base_users.}
  groups: {type: list, elements: dict, required: true, description: As in base_groups.}
"""
