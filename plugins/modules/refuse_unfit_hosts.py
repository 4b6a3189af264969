DOCUMENTATION = """
module: refuse_unfit_hosts
short_description: (Internal) Stop the run if check_host has found a problem on any host
description: Shows each problem once, with its hosts. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  results: {type: list, elements: str, required: true, description: The names under which check_host was registered.}
"""
