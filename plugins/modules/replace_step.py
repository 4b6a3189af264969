DOCUMENTATION = """
module: replace_step
short_description: (Internal) Run one step of replacing a node
description: All steps but V(plan) return C(node), the host's name in Slurm. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [plan, take_out, put_back]
    description: Check the request, drain the node, or resume it.
  nodes: {type: raw, default: "", description: For V(plan). A host range or a list of them.}
  runs_slurmd: {type: bool, description: For V(take_out). What new_hardware returned.}
  wait_minutes: {type: float, default: 0, description: How long to wait.}
"""

REQUIRED_IF = [("step", "take_out", ["runs_slurmd"])]
