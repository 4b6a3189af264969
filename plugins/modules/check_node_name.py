DOCUMENTATION = """
module: check_node_name
short_description: (Internal) Compare a node's name in the inventory with its name in Slurm
description: Fails if they differ. An unreachable node passes.
extends_documentation_fragment: gpufleet.cluster.internal
"""
