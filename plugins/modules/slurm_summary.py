DOCUMENTATION = """
module: slurm_summary
short_description: (Internal) Show which daemons changed, which nodes take no jobs and which hosts were missed
description: Resumes the nodes that Slurm drained for a change that was then undone. Fails if the change has taken a
  node out of service. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  results: {type: list, elements: str, required: true, description: The names under which the steps were registered.}
"""
