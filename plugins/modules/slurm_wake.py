DOCUMENTATION = """
module: slurm_wake
short_description: (Internal) Wake the play's nodes that power saving has switched off
description: Waits until they are up. It does not fail if the controller is down. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  only_list: {type: bool, default: false, description: Wake none and return their names in C(asleep).}
"""
