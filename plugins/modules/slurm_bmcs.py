DOCUMENTATION = """
module: slurm_bmcs
short_description: (Internal) Check that each BMC belongs to its node
description: Compares it with the system UUID that the node has registered in slurm_uuid_file. Delegate it to the
  controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  remember: {type: bool, default: false, description: Store the UUIDs for the suspend program instead.}
"""
