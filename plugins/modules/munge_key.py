DOCUMENTATION = """
module: munge_key
short_description: (Internal) Get the munge key to install
description: Returns C(key) in base64. The task must have no_log.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  adopt: {type: bool, required: true, description: Read the key of the host that the task runs on.}
  given: {type: str, default: "", description: "Otherwise use this key, in base64. Empty makes a new one."}
"""
