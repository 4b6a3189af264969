FUNCTION = "gpufleet.controller.port.choose"

DOCUMENTATION = """
module: health_port
short_description: (Internal) Choose the port of gpufleet-controller
description: Returns C(port). Fails if another program listens on it. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  port: {type: int, default: null, description: Null means the port that the cluster has or else the default.}
"""
