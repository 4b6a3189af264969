DOCUMENTATION = """
module: run_lock
short_description: (Internal) Hold a lock until ansible-playbook ends
description: Fails if another run holds it. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  name: {type: str, required: true, description: Runs with the same name exclude each other.}
"""
