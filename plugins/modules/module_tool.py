FUNCTION = "gpufleet.modulefiles.find_tool.plan"

DOCUMENTATION = """
module: module_tool
short_description: (Internal) Find the host's module tool
description: Changes nothing. Fails if the host has another tool than the one that is asked for.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  name: {type: str, default: "", description: The tool that the host must have. Empty accepts either.}
  host: {type: str, required: true, description: The host's name for messages.}
  profile: {type: str, required: true, description: The path of gpufleet's script for login shells.}
  bash_env: {type: str, required: true, description: The path of gpufleet's script for BASH_ENV.}
"""
