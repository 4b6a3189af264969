---
health_service_metrics_dir: /var/lib/gpufleet/metrics # noqa: var-naming[no-role-prefix]
node_exporter_port: 9100
node_exporter_arguments: []
node_exporter_ignored_mounts: ^/(dev|proc|run|sys|media|var/lib/(docker|containers)/.+)($|/)
