FUNCTION = "gpufleet.base.services.ask"

DOCUMENTATION = """
module: ask
short_description: (Internal) Run a program that changes nothing
description: Returns rc, stdout and stderr. It also runs in check mode.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  argv: {type: list, elements: str, required: true, description: The program and its arguments.}
"""
