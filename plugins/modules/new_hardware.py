DOCUMENTATION = """
module: new_hardware
short_description: (Internal) Check a node that has new hardware
description: Returns C(has_new_key) and C(runs_slurmd).
extends_documentation_fragment: gpufleet.cluster.internal
options:
  fingerprints:
    type: list
    elements: str
    default: []
    description: The SSH host keys that the node may have. Without any, a changed key is refused.
  trust: {type: bool, default: false, description: Replace the node's old key in known_hosts.}
"""
