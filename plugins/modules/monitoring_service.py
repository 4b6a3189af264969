DOCUMENTATION = """
module: monitoring_service
short_description: (Internal) Configure and run one of the monitoring services
description: Reads the variables of the service's role.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  name:
    type: str
    required: true
    choices: [node_exporter, prometheus, alert_keeper, alertmanager, grafana]
    description: The service.
  only:
    type: str
    choices: [check, flags]
    description: V(check) only refuses files that gpufleet did not write. V(flags) also writes the flags, if it has any.
  password_hash: {type: str, default: "", description: For node_exporter. The hash of the password that it asks for.}
"""
