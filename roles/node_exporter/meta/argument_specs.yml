---
argument_specs:
  main:
    short_description: Export a host's metrics, and those that gpufleet's services write
    options:
      node_exporter_port:
        description: The TCP port that Prometheus scrapes.
        type: int
        default: 9100
      node_exporter_arguments:
        description: Further flags for node_exporter.
        type: list
        elements: str
        default: []
