DOCUMENTATION = """
module: retire_step
short_description: (Internal) Run one step of retiring nodes
description: Delegate V(stop_daemons) to the node, and the other steps to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [plan, take_out, stop_daemons, confirm]
    description: Check the request, drain the nodes, stop one node's daemons, or check that Slurm no longer has them.
  nodes:
    type: raw
    default: ""
    description: For V(plan), a host range or a list of them. Later, the list that it returned.
  machine: {type: dict, description: For V(stop_daemons). One of the machines that V(plan) returned.}
  wait_minutes: {type: float, default: 0, description: How long to wait for jobs.}
"""

REQUIRED_IF = [("step", "stop_daemons", ["machine"])]
