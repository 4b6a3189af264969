DOCUMENTATION = """
module: node_exporter
short_description: (Internal) Configure and run node_exporter
description: Reads the variables of the role node_exporter.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  only:
    type: str
    choices: [flags]
    description: V(flags) only refuses files that gpufleet did not write, and writes the flags.
  password_hash: {type: str, default: "", description: The hash of the password that scrapes must give.}
"""
