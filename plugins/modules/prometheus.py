DOCUMENTATION = """
module: prometheus
short_description: (Internal) Configure and run Prometheus
description: Reads the variables of the roles prometheus and alertmanager.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  only:
    type: str
    choices: [check, flags]
    description: V(check) only refuses files that gpufleet did not write. V(flags) also writes the flags.
"""
