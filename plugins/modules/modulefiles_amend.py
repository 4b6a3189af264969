DOCUMENTATION = """
module: modulefiles_amend
short_description: (Internal) Remove modules or change the default version in a folder
description: Acts for all hosts that share the folder. Delegate it to the first of them.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  hosts: {type: list, elements: str, required: true, description: The hosts that share the folder.}
  outcomes: {type: str, required: true, description: "The changes in JSON, from the lookup modulefiles_amendments."}
"""
