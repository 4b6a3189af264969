FUNCTION = "gpufleet.monitoring.passwords.ensure"

DOCUMENTATION = """
module: monitoring_password
short_description: (Internal) Make a monitoring service's password
description: Keeps a password that the host already has. Returns its bcrypt C(hash).
extends_documentation_fragment: gpufleet.cluster.internal
options:
  path: {type: str, required: true, description: The password file.}
"""
