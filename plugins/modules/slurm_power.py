DOCUMENTATION = """
module: slurm_power
short_description: (Internal) Install or remove the files of power saving
description: The BMCs' passwords go from the inventory to the controller, and are never returned.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  saving: {type: bool, required: true, description: False removes the files.}
  controller_files: {type: dict, required: true, description: The text for each path on the controller.}
  node_files: {type: dict, required: true, description: The text for each path on a compute node.}
"""
