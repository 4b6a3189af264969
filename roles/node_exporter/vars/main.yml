---
_node_exporter_package:
  Debian: prometheus-node-exporter
  RedHat: node-exporter # from EPEL
_node_exporter_arguments:
  - --web.listen-address=:{{ node_exporter_port }}
  - --collector.textfile.directory=/var/lib/gpufleet/metrics
  - --collector.textfile
  - --collector.infiniband
  - --collector.edac
  - --collector.filesystem.mount-points-exclude={{ node_exporter_ignored_mounts }}
