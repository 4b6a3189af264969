DOCUMENTATION = """
module: grafana
short_description: (Internal) Write Grafana's settings and dashboards, and run it
description: Reads the variables of the roles grafana and prometheus.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  only: {type: str, choices: [check], description: V(check) only refuses files that gpufleet did not write.}
"""
