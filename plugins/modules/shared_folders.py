FUNCTION = "gpufleet.base.shares.create_folders"

DOCUMENTATION = """
module: shared_folders
short_description: (Internal) Create the shared folders
description: A folder that exists keeps its owner and mode.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  folders: {type: list, elements: dict, required: true, description: As in base_shared_folders.}
"""
