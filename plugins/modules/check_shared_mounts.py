FUNCTION = "gpufleet.base.shares.verify"

DOCUMENTATION = """
module: check_shared_mounts
short_description: (Internal) Check that a host has the controller's shared mounts
description: Fails if a mount point holds another file system than on the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  marks: {type: dict, required: true, description: What mark_shared_mounts returned.}
"""
