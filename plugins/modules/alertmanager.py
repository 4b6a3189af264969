DOCUMENTATION = """
module: alertmanager
short_description: (Internal) Configure and run Alertmanager
description: Reads the variables of the role alertmanager.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  only:
    type: str
    choices: [check, flags]
    description: V(check) only refuses files that gpufleet did not write. V(flags) also writes the flags.
"""
