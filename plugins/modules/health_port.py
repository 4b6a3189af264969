DOCUMENTATION = """
module: health_port
short_description: (Internal) Choose the port of gpufleet-controller
description: Returns C(port), which is health_service_port, or else the port that the cluster already uses, or else the
  default. Fails if another program listens on it. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
"""
