DOCUMENTATION = """
module: new_nodes
short_description: (Internal) Keep jobs off new nodes until they have passed an acceptance test
description: V(note) returns C(joining), the nodes that are added to a running cluster. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [note, reserve, hand_over]
    description: Record which nodes are new, reserve them, or let gpufleet-controller drain them.
  conf: {type: str, description: For V(note). The text of the new slurm.conf.}
  replaced: {type: list, elements: str, default: [], description: For V(reserve). Hosts that have new hardware.}
"""

REQUIRED_IF = [("step", "note", ["conf"])]
