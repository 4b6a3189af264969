DOCUMENTATION = """
module: maintenance_step
short_description: (Internal) Run one step of a node's rolling maintenance
description: Repeats the step while it has to wait. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [take_out, put_back, give_up]
    description: Drain the node and wait for its jobs, resume it, or keep it drained after a failure.
  name: {type: str, required: true, description: As maintenance_name.}
  wait_minutes: {type: float, default: 0, description: How long to wait.}
  cause: {type: str, description: What failed. It goes into the drain reason.}
"""

REQUIRED_IF = [("step", "give_up", ["cause"])]
