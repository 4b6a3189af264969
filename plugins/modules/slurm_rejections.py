DOCUMENTATION = """
module: slurm_rejections
short_description: (Internal) Collect the errors of each slurmd that refused the new configuration
description: Returns them as C(text). Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  results: {type: str, required: true, description: The name under which the step configure_host was registered.}
"""
