---
node_exporter_port: 9100
node_exporter_arguments: []
