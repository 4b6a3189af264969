FUNCTION = "gpufleet.base.shares.mark"

DOCUMENTATION = """
module: mark_shared_mounts
short_description: (Internal) Put a marker file on each shared mount
description: Returns C(marks), for check_shared_mounts. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  mounts: {type: list, elements: str, required: true, description: The mount points.}
  folders:
    type: list
    elements: dict
    required: true
    description: The shared folders that must be possible to create.
  users: {type: list, elements: str, required: true, description: The users whose homes must be possible to create.}
"""
