DOCUMENTATION = """
module: check_renaming
short_description: (Internal) Find a host's new host name
description: Returns C(name), which is empty if the host keeps its name. Fails if Slurm knows the host by its present
  name.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  present: {type: str, required: true, description: The present short host name.}
"""
