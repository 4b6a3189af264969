---
argument_specs:
  main:
    short_description: Export a host's metrics, and those that gpufleet's services write
    options:
      monitoring_replace_foreign_config:
        description: Replace files that gpufleet did not write. Give it for one run, with -e. A backup of each is kept.
        type: bool
        default: false
      health_service_metrics_dir:
        description: The folder that node_exporter's textfile collector reads.
        type: path
        default: /var/lib/gpufleet/metrics
      node_exporter_port:
        description: The TCP port that Prometheus scrapes.
        type: int
        default: 9100
      node_exporter_arguments:
        description: More command-line flags for node_exporter.
        type: list
        elements: str
        default: []
      node_exporter_ignored_mounts:
        description: A regular expression for the mount points that get no metrics. Debian's default also ignores /mnt.
        type: str
        default: ^/(dev|proc|run|sys|media|var/lib/(docker|containers)/.+)($|/)
