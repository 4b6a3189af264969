DOCUMENTATION = """
module: hosts_lines
short_description: (Internal) Make the cluster's lines for /etc/hosts
description: Returns C(lines), and C(has_departed_nodes) if some are for nodes that have left the inventory but not yet
  Slurm. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  hosts: {type: list, elements: str, required: true, description: The hosts of the inventory to list.}
"""
